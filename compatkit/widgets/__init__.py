"""Live views, built on ipywidgets. Each also carries a static HTML form and a full text form."""
