// What surrounds a cell: it hands the returned value, or the exception, to probes/library.py.
// with_torch.h or with_paddle.h includes this, after defining what differs between the two.
#pragma once

#include <cxxabi.h>
#include <execinfo.h>
#include <unwind.h>

// The frameworks pull in different standard headers; a cell must find the same ones in both.
#include <algorithm>
#include <array>
#include <cfloat>
#include <climits>
#include <cmath>
#include <complex>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <functional>
#include <iomanip>
#include <iostream>
#include <limits>
#include <map>
#include <numeric>
#include <optional>
#include <set>
#include <sstream>
#include <stdexcept>
#include <string>
#include <tuple>
#include <unordered_map>
#include <unordered_set>
#include <vector>

namespace compatkit {

// Gives the worker one value, and gets back the number by which to refer to it.
using Sink = int64_t (*)(const char* kind, const void* data, int64_t size);
inline Sink sink;

inline int64_t send_text(const char* kind, std::string_view text) {
  return sink(kind, text.data(), text.size());
}

inline int64_t send_type(const char* kind, const std::type_info& type) {
  const char* name = abi::__cxa_demangle(type.name(), nullptr, nullptr, nullptr);
  return send_text(kind, name ? name : type.name());
}

inline int64_t send_items(const char* kind, const std::vector<int64_t>& items) {
  return sink(kind, items.data(), items.size() * sizeof(int64_t));
}

template <class As, class T>
int64_t send_number(const char* kind, const T& value) {
  As number = static_cast<As>(value);
  return sink(kind, &number, sizeof number);
}

template <class T>
int64_t send(const T& value) {
  if constexpr (std::is_same_v<T, Tensor>) {
    return value.defined() ? sink("tensor", &value, 0) : sink("None", nullptr, 0);
  } else if constexpr (requires { plain(&value); }) {
    return send(plain(&value));
  } else if constexpr (std::is_same_v<T, at::Scalar>) {
    return with_number(value, [](const auto& number) { return send(number); });
  } else if constexpr (std::is_same_v<T, at::ScalarType>) {
    return send_text("dtype", c10::toString(value));
  } else if constexpr (std::is_same_v<T, at::Device>) {
    return send_text("device", value.is_cpu() ? "cpu" : "gpu");
  } else if constexpr (std::is_same_v<T, bool>) {
    return send_number<bool>("bool", value);
  } else if constexpr (std::is_integral_v<T> && std::is_signed_v<T>) {
    return send_number<int64_t>("int", value);
  } else if constexpr (std::is_integral_v<T>) {
    return send_number<uint64_t>("unsigned", value);
  } else if constexpr (std::is_floating_point_v<T> || std::is_same_v<T, at::Half> ||
                       std::is_same_v<T, at::BFloat16>) {
    return send_number<double>("float", value);
  } else if constexpr (std::is_same_v<T, std::complex<float>> ||
                       std::is_same_v<T, std::complex<double>> ||
                       std::is_same_v<T, c10::complex<float>> ||
                       std::is_same_v<T, c10::complex<double>>) {
    return send_number<std::complex<double>>("complex", value);
  } else if constexpr (std::is_null_pointer_v<T> || std::is_same_v<T, std::nullopt_t>) {
    return sink("None", nullptr, 0);
  } else if constexpr (std::is_convertible_v<const T&, std::string_view>) {
    return send_text("str", value);
  } else if constexpr (requires { value.has_value(), *value; }) {
    return value.has_value() ? send(*value) : sink("None", nullptr, 0);
  } else if constexpr (requires { std::begin(value), std::end(value); }) {
    std::vector<int64_t> items;
    for (const auto& item : value) items.push_back(send(item));
    return send_items("list", items);
  } else if constexpr (requires { std::tuple_size<T>::value; }) {
    auto each = [](const auto&... item) { return send_items("tuple", {send(item)...}); };
    return std::apply(each, value);
  } else {
    return send_type("opaque", typeid(T));
  }
}

// A cell's return type. The value is read during the conversion, while the cell's variables are
// alive, so `return x.sizes();` and a `from_blob` of a local array do not dangle.
struct Result {
  int64_t id;
  template <class T>
  Result(const T& value) : id(send(value)) {}
  Result(std::initializer_list<Result> list) {
    std::vector<int64_t> items;
    for (const Result& item : list) items.push_back(item.id);
    id = send_items("list", items);
  }
};

struct NoReturn {};

inline void* thrown_from[256];
inline int thrown_depth;

inline int64_t run(Result (*cell)(), Sink given) {
  sink = given;
  int64_t id = -1;
  try {
    prepare();
    id = cell().id;
    if (thrown_depth) sink("caught", nullptr, 0);
  } catch (...) {
    sink("stack", thrown_from, thrown_depth * sizeof(void*));
    send_type("thrown", *abi::__cxa_current_exception_type());
    try {
      throw;
    } catch (const std::exception& error) {
      send_text("what", error.what());
    } catch (...) {
    }
  }
  std::cout.flush();
  std::fflush(stdout);
  return id;
}

}  // namespace compatkit

#define COMPATKIT_EXPORT extern "C" __attribute__((visibility("default"), used))

COMPATKIT_EXPORT inline _object* compatkit_wrap(const compatkit::Tensor* tensor) {
  return compatkit::wrap(*tensor);
}

// The unwinder calls this while it searches for a handler, when the stack still shows which call
// threw. The linker's --wrap option puts it in place of the usual routine, for this library only.
extern "C" _Unwind_Reason_Code __real___gxx_personality_v0(
    int, _Unwind_Action, _Unwind_Exception_Class, _Unwind_Exception*, _Unwind_Context*);

extern "C" __attribute__((used)) inline _Unwind_Reason_Code __wrap___gxx_personality_v0(
    int version, _Unwind_Action action, _Unwind_Exception_Class kind, _Unwind_Exception* exception,
    _Unwind_Context* context) {
  if (action & _UA_SEARCH_PHASE) compatkit::thrown_depth = backtrace(compatkit::thrown_from, 256);
  return __real___gxx_personality_v0(version, action, kind, exception, context);
}
