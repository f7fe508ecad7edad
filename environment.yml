# conda env create -f environment.yml, run in this folder. The pins agree with constraints.txt.
name: compatkit
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - pytorch-cpu=2.13.0
  - numpy=2.4.6
  - ml_dtypes=0.5.4
  - pandas=3.0.6
  - matplotlib=3.11.2
  - ipywidgets=8.1.9
  - jupyterlab=4.6.4
  - nbval=0.11.0
  - hypothesis=6.170.1
  - pip
  - pip:
      - paddlepaddle==3.3.1
      - -e .
