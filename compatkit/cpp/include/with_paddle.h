// The headers that a cell sees on the Paddle side, and what cell.h needs to know about Paddle.

// This header would leave __SSE2__ defined as nothing, which g++ 16's own headers cannot read.
#pragma push_macro("__SSE2__")
#undef __SSE2__
#include <paddle/phi/common/float16.h>
#pragma pop_macro("__SSE2__")

#include <ATen/ATen.h>

// Declared here, so that a cell needs no pybind11.
struct _object;
namespace paddle::pybind {
__attribute__((visibility("default"))) _object* ToPyObject(const paddle::Tensor&, bool);
__attribute__((visibility("default"))) void EnableTensorOperantsToPhiMode();
}  // namespace paddle::pybind

namespace compatkit {

using Tensor = paddle::Tensor;

// As Paddle does when Python calls into an extension; `a + b` on its tensors depends on it.
inline void prepare() { paddle::pybind::EnableTensorOperantsToPhiMode(); }
inline _object* wrap(const Tensor& tensor) { return paddle::pybind::ToPyObject(tensor, false); }

// Types that stand for a plainer one. Pointers, so that no implicit conversion applies.
inline Tensor plain(const at::TensorBase* tensor) { return tensor->_PD_GetInner(); }
inline at::ScalarType plain(const phi::DataType* type) {
  return compat::_PD_PhiDataTypeToAtenScalarType(*type);
}
// After 3.3, `dtype()` gives a TypeMeta, as torch's does.
template <class Meta>
auto plain(const Meta* type) -> decltype(type->toScalarType()) {
  return type->toScalarType();
}

template <class Use>
int64_t with_number(const at::Scalar& scalar, Use use) {
  switch (scalar.dtype()) {
    case phi::DataType::BOOL:
      return use(scalar.to<bool>());
    case phi::DataType::COMPLEX64:
    case phi::DataType::COMPLEX128:
      return use(scalar.to<c10::complex<double>>());
    case phi::DataType::FLOAT16:
    case phi::DataType::BFLOAT16:
    case phi::DataType::FLOAT32:
    case phi::DataType::FLOAT64:
      return use(scalar.to<double>());
    case phi::DataType::UINT64:
      return use(scalar.to<uint64_t>());
    default:
      return use(scalar.to<int64_t>());
  }
}

}  // namespace compatkit

#include "cell.h"
