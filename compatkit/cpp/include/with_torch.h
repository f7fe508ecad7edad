// The headers that a cell sees on the torch side, and what cell.h needs to know about libtorch.

// Without optimisation g++ emits a header's unused static functions, and all that they call, for
// every cell. The cell itself stays unoptimised, so that an exception maps to its line.
#pragma GCC push_options
#pragma GCC optimize("Og")
#include <ATen/ATen.h>
#pragma GCC pop_options

// Declared here, so that a cell needs no Python headers.
struct _object;
__attribute__((visibility("default"))) _object* THPVariable_Wrap(const at::TensorBase&);

namespace compatkit {

using Tensor = at::Tensor;

inline void prepare() {}
inline _object* wrap(const Tensor& tensor) { return THPVariable_Wrap(tensor); }

// Types that stand for a plainer one. Pointers, so that no implicit conversion applies.
inline Tensor plain(const at::TensorBase* tensor) { return Tensor(*tensor); }
inline at::ScalarType plain(const caffe2::TypeMeta* type) { return type->toScalarType(); }
inline int64_t plain(const c10::SymInt* number) { return number->expect_int(); }

template <class Use>
int64_t with_number(const at::Scalar& scalar, Use use) {
  if (scalar.isBoolean()) return use(scalar.toBool());
  if (scalar.isComplex()) return use(scalar.toComplexDouble());
  if (scalar.isFloatingPoint()) return use(scalar.toDouble());
  if (scalar.type() == at::kUInt64) return use(scalar.toUInt64());
  return use(scalar.toLong());
}

}  // namespace compatkit

#include "cell.h"
