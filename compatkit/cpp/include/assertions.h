// googletest, with assertions that also tell probes/assertions.py what they saw.
#pragma once

#include <dlfcn.h>
#include <gtest/gtest.h>

#include <csetjmp>

namespace compatkit {

inline void tell(const char* event, const char* file, int line, std::string_view text,
                 int64_t value = -1) {
  std::string place = std::string(file ? file : "") + "\n" + std::to_string(line) + "\n";
  if (sink) send_text(event, std::to_string(value) + "\n" + place + std::string(text));
}

// An address says nothing but whether it is null, and the items of a path are paths.
template <bool is_text, class T>
const T& saw(const char* file, int line, const char* text, const T& value) {
  int64_t id = -1;
  if constexpr (std::is_pointer_v<T> && is_text) {
    id = value ? send(value) : send(nullptr);
  } else if constexpr (std::is_pointer_v<T>) {
    id = send(value ? "a pointer" : "a null pointer");
  } else if constexpr (!requires { typename T::string_type; }) {
    id = send(value);
  }
  tell(thrown_depth ? "saw after a throw" : "saw", file, line, text, id);
  return value;
}

constexpr bool is_for_text(std::string_view predicate) {
  return predicate.find("CmpHelperSTR") != predicate.npos;
}

inline ::testing::AssertionResult saw_truth(const char* file, int line, const char* text,
                                            bool expected, ::testing::AssertionResult result) {
  tell("saw", file, line, text, send(bool(result) == expected));
  return result;
}

// The stack of the last throw, innermost first: offsets in this library, and others' symbols.
inline std::string last_throw() {
  Dl_info own, frame;
  dladdr(&thrown_depth, &own);
  std::ostringstream stack;
  for (int at = 0; at < thrown_depth; ++at) {
    char* call = static_cast<char*>(thrown_from[at]) - 1;  // a return address is just past it
    if (!dladdr(call, &frame)) continue;
    if (frame.dli_fbase == own.dli_fbase) {
      stack << "0x" << std::hex << call - static_cast<char*>(own.dli_fbase) << "\n";
    } else {
      char* name = abi::__cxa_demangle(frame.dli_sname ? frame.dli_sname : "", 0, 0, 0);
      stack << (name ? name : "?") << "\n";
      std::free(name);
    }
  }
  return stack.str();
}

struct Statement {
  const char *file, *text;
  int line, before = std::uncaught_exceptions();
  ~Statement() {
    bool threw = std::uncaught_exceptions() > before;
    tell("thrown from", file, line, threw ? last_throw() : "");
    tell("threw", file, line, text, send(threw));
  }
};

template <class T>
constexpr bool holds_tensors() {
  if constexpr (std::is_base_of_v<at::TensorBase, T> || std::is_same_v<T, Tensor>) {
    return true;
  } else if constexpr (std::is_array_v<T>) {
    return holds_tensors<std::remove_cv_t<std::remove_extent_t<T>>>();
  } else if constexpr (requires { typename T::value_type; }) {
    return holds_tensors<typename T::value_type>();
  } else if constexpr (requires { std::tuple_size<T>::value; }) {
    return []<size_t... at>(std::index_sequence<at...>) {
      return (holds_tensors<std::remove_cvref_t<std::tuple_element_t<at, T>>>() || ...);
    }(std::make_index_sequence<std::tuple_size<T>::value>());
  }
  return false;
}

// Declared after a variable, it reads that just before it goes.
template <class T>
struct Left {
  const T& value;
  const char *name, *file;
  int line;
  ~Left() {
    if constexpr (holds_tensors<T>()) tell("left", file, line, name, send(value));
  }
};

struct Stopped {};

inline thread_local std::jmp_buf* way_out;

// Stands for code that did not build. It jumps where it can, as a destructor must not throw.
[[noreturn]] __attribute__((used)) inline void lacks(int error) {
  tell("lacks", "", error, "");
  if (way_out) std::longjmp(*way_out, 1);
  throw Stopped{};
}

struct Listener : ::testing::EmptyTestEventListener {
  void OnTestPartResult(const ::testing::TestPartResult& part) override {
    const char* event = part.skipped() ? "skipped" : part.fatally_failed() ? "stopped" : "failed";
    if (!part.passed()) tell(event, part.file_name(), part.line_number(), part.summary());
  }
};

inline const bool is_listening = [] {
  auto& listeners = ::testing::UnitTest::GetInstance()->listeners();
  delete listeners.Release(listeners.default_result_printer());
  listeners.Append(new Listener);
  return true;
}();

// A cell returns a value, so a fatal assertion cannot end it by a bare `return`.
struct Fatal {
  const ::testing::internal::AssertHelper& helper;
  [[noreturn]] void operator=(const ::testing::Message& message) const {
    helper = message;
    throw Stopped{};
  }
};

}  // namespace compatkit

// NULL would be a plain number after it has passed through a function.
#undef NULL
#define NULL nullptr

#define COMPATKIT_NEW_NAME GTEST_CONCAT_TOKEN_(compatkit_left_, __COUNTER__)
#define COMPATKIT_LEFT(x) ::compatkit::Left COMPATKIT_NEW_NAME{x, #x, __FILE__, __LINE__};
#define COMPATKIT_MEMBER(x)                                            \
  auto COMPATKIT_NEW_NAME = [](auto* test) {                           \
    if constexpr (!requires { ::compatkit::Left{test->x}; }) return 0; \
    else return ::compatkit::Left{test->x, #x, __FILE__, __LINE__};    \
  }(this);

#define COMPATKIT_SAW(predicate, text, value) \
  ::compatkit::saw<::compatkit::is_for_text(predicate)>(__FILE__, __LINE__, text, value)

#undef GTEST_PRED_FORMAT1_
#define GTEST_PRED_FORMAT1_(format, a, fail) \
  GTEST_ASSERT_(format(#a, COMPATKIT_SAW(#format, #a, a)), fail)
#undef GTEST_PRED_FORMAT2_
#define GTEST_PRED_FORMAT2_(format, a, b, fail) \
  GTEST_ASSERT_(format(#a, #b, COMPATKIT_SAW(#format, #a, a), COMPATKIT_SAW(#format, #b, b)), fail)
#undef GTEST_PRED_FORMAT3_
#define GTEST_PRED_FORMAT3_(format, a, b, c, fail)                                              \
  GTEST_ASSERT_(format(#a, #b, #c, COMPATKIT_SAW("", #a, a), COMPATKIT_SAW("", #b, b), c), fail)
#undef GTEST_PRED1_
#define GTEST_PRED1_(test, a, fail) \
  GTEST_ASSERT_(::testing::AssertPred1Helper(#test, #a, test, COMPATKIT_SAW("", #a, a)), fail)
#undef GTEST_PRED2_
#define GTEST_PRED2_(test, a, b, fail)                                                     \
  GTEST_ASSERT_(::testing::AssertPred2Helper(#test, #a, #b, test, COMPATKIT_SAW("", #a, a), \
                                             COMPATKIT_SAW("", #b, b)), fail)

#undef GTEST_TEST_BOOLEAN_
#define GTEST_TEST_BOOLEAN_(condition, text, actual, expected, fail)                     \
  GTEST_AMBIGUOUS_ELSE_BLOCKER_                                                          \
  if (const auto truth_ = ::compatkit::saw_truth(__FILE__, __LINE__, text, expected,     \
                                                 ::testing::AssertionResult(condition))) \
    ;                                                                                    \
  else                                                                                   \
    fail(::testing::internal::GetBoolAssertionFailureMessage(truth_, text, #actual, #expected).c_str())

// Every assertion about throwing runs its statement through this one.
#undef GTEST_SUPPRESS_UNREACHABLE_CODE_WARNING_BELOW_
#define GTEST_SUPPRESS_UNREACHABLE_CODE_WARNING_BELOW_(statement)               \
  if (::compatkit::Statement watched_{__FILE__, #statement, __LINE__}; true) { \
    statement;                                                                  \
  } else                                                                        \
    static_assert(true, "")

#ifdef COMPATKIT_CELLS
#undef GTEST_FATAL_FAILURE_
#define GTEST_FATAL_FAILURE_(message)                                                        \
  ::compatkit::Fatal{::testing::internal::AssertHelper(::testing::TestPartResult::kFatalFailure, \
                                                       __FILE__, __LINE__, message)} =       \
      ::testing::Message()
#endif
