// One test for each kind of outcome. Its name says which.
#include <ATen/ATen.h>
#include <ATen/ops/narrow.h>
#include <ATen/ops/tensor.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>

#include "paddle/phi/common/float16.h"
#include "report.h"

namespace at {
namespace test {

static Tensor grid() { return at::arange(6, kLong).reshape({2, 3}); }
static Tensor middle(const Tensor& x) { return x.narrow(1, 1, 1); }
static bool on_paddle() {
#if USE_PADDLE_API
  return true;
#else
  return false;
#endif
}
template <class T>
int64_t counted(const T& x) { return x.numel() + x.count_nonzero().numel(); }
struct Fake {
  int numel() const { return 1; }
  Fake count_nonzero() const { return *this; }
};
at::Dimname* absent_type();

TEST(Same, Values) {
  Tensor x = grid().transpose(0, 1);
  ASSERT_EQ(x.sizes(), c10::IntArrayRef({3, 2}));
  EXPECT_EQ(x.dtype(), kLong);
  EXPECT_TRUE(x.defined()) << "never shown";
  EXPECT_STREQ(NULL, static_cast<const char*>(nullptr));
  for (int i = 0; i < 6; ++i) EXPECT_EQ(grid().data_ptr<int64_t>()[i], i);
}
TEST(Same, Addresses) {
  Tensor x = grid(), y = x;
  ASSERT_EQ(x.data_ptr(), y.data_ptr());
  ASSERT_EQ(x.device().type(), c10::DeviceType::CPU);
}
TEST(Same, Throws) { EXPECT_THROW(grid().reshape({5}), std::exception); }
TEST(Same, OtherUseOfATemplate) { EXPECT_EQ(counted(Fake()), 2); }
TEST(Same, Unfilled) { EXPECT_EQ(at::empty({4}, kFloat).numel(), 4); }
TEST(Same, ShapeOnly) {
  auto x = at::full({2}, on_paddle() ? 1 : 2, kFloat);
  ASSERT_EQ(x.numel(), 2);
}
TEST(Same, File) {
  write_report("a.txt", grid().numel()), std::filesystem::rename("a.txt", "same.txt");
  ASSERT_TRUE(std::filesystem::exists("same.txt") && std::filesystem::create_directory("made"));
}

TEST(Missing, Directly) { ASSERT_EQ(grid().narrow(0, 0, 1).numel(), 3); }
TEST(Missing, InAHelper) { EXPECT_ANY_THROW(middle(at::ones({1}, kFloat))); }
TEST(Missing, InATemplate) { EXPECT_EQ(counted(grid()), 7); }
TEST(Missing, InAHeader) { EXPECT_EQ(first_row(grid()).numel(), 3); }
TEST(Missing, AtLinking) { EXPECT_EQ(at::tensor(at::ArrayRef<float>({1, 2}), kFloat).numel(), 2); }

class Missing2 : public ::testing::Test {
 protected:
  void SetUp() override { x = at::narrow(grid(), 0, 0, 1); }
  Tensor x;
};
TEST_F(Missing2, InTheFixture) { EXPECT_EQ(x.numel(), 3); }

class Same2 : public ::testing::TestWithParam<int> {
 protected:
  Tensor ones = at::ones({GetParam()}, kFloat);
};
TEST_P(Same2, Parameter) { EXPECT_EQ(ones.numel(), GetParam()); }
INSTANTIATE_TEST_SUITE_P(Sizes, Same2, ::testing::Values(1, 2));

TEST(Dtype, Fails) {
  ASSERT_EQ(at::arange(5, TensorOptions()).scalar_type(), kLong);
  EXPECT_EQ(grid().numel(), 6);
}
TEST(Value, ThoughBothPass) { EXPECT_GT(on_paddle() ? 3 : 4, 0); }
TEST(Value, Printed) { std::cout << (on_paddle() ? 3 : 4) << "\n"; }
TEST(Value, Written) { write_report("value.txt", on_paddle()); }
TEST(Value, Pointers) {
  int numbers[2], *first = numbers;
  EXPECT_EQ(first, first + on_paddle());
}
TEST(Raises, Uncaught) {
  Tensor x = at::arange(0.0, 1.0, 0.25, kDouble);
  EXPECT_EQ(x.numel(), 4);
}
TEST(Accepts, NoThrow) {
  EXPECT_ANY_THROW(on_paddle() ? grid() : grid().reshape({5}));
}
TEST(Crash, Null) {
  if (on_paddle()) *static_cast<volatile int*>(nullptr) = 1;
  EXPECT_TRUE(grid().defined());
}

TEST(Inconclusive, WrongOnBoth) { EXPECT_EQ(grid().numel(), 7); }
TEST(Inconclusive, ThrowsOnBoth) { grid().reshape({5}); }
TEST(Inconclusive, Skipped) { GTEST_SKIP() << "not today"; }
TEST(Inconclusive, Empty) { grid(); }
TEST(Inconclusive, Broken) { no_such_function(); }
TEST(Inconclusive, Unfilled) { EXPECT_NE(at::empty({64}, kInt).data_ptr<int>()[9], 7); }
TEST(Same, DISABLED_Never) { FAIL(); }

// What one side cannot build costs only the tests that need it.
template <class T>
int64_t twice_lacking(const T& x) { return x.count_nonzero().numel() + x.count_nonzero().numel(); }
TEST(Missing, TwiceInATemplate) { EXPECT_EQ(twice_lacking(grid()), 2); }
TEST(Same, OtherUseOfThatOne) { EXPECT_EQ(twice_lacking(Fake()), 2); }
TEST(Missing, AroundDirectives) {
#define SIX 6
#if defined(NEITHER) || \
    USE_PADDLE_API
  if (middle(grid()).count_nonzero().defined()) {
#else
  if (grid().defined()) {
#endif
    EXPECT_EQ(grid().numel(), SIX);
  }
}
TEST(Same, AfterDirectives) { EXPECT_EQ(grid().numel(), SIX); }
struct Derived : at::TensorGeometry {};
TEST(Missing, InABase) { EXPECT_GT(sizeof(Derived), 0u); }
struct Closing {
  ~Closing() { grid().count_nonzero(); }
};
TEST(Missing, InADestructor) { EXPECT_NO_THROW(Closing()); }
static Tensor count_nonzero(const Tensor& x, std::nullopt_t) { return x; }
namespace inner {
using at::count_nonzero;
TEST(Missing, ByUsing) { EXPECT_TRUE(count_nonzero(grid(), std::nullopt).defined()); }
}  // namespace inner
class Missing3 : public ::testing::TestWithParam<int> {};
TEST_P(Missing3, InTheParameters) { EXPECT_GT(GetParam(), 0); }
INSTANTIATE_TEST_SUITE_P(Counts, Missing3, ::testing::Values(int(sizeof(at::TensorGeometry))));
#define make_test(kind, call) \
  TEST(kind, Made) { EXPECT_TRUE(call.defined()); }
make_test(Missing, grid().count_nonzero())
make_test(Same, grid())
make_test(Inconclusive, nothing)

TEST(Value, NeverFlushed) { static std::ofstream kept("kept.txt"); kept << on_paddle(); }
TEST(Value, BeginsLikeANumber) {
  int n = on_paddle();
  EXPECT_GT(1+n, 0);
}
TEST(Same, AddressAsANumber) { EXPECT_NE(reinterpret_cast<uintptr_t>(grid().data_ptr()), 0u); }
TEST(Same, InAMessage) { EXPECT_NE(std::string(on_paddle() ? "a b" : "b").find("b"), size_t(-1)); }
TEST(Same, FrameworkMacro) { EXPECT_ANY_THROW(TORCH_CHECK(grid().numel() == 1, "no")); }
TEST(Inconclusive, OnOneSide) {
#if USE_PADDLE_API
  EXPECT_TRUE(grid()._PD_GetInner().defined());
#endif
  EXPECT_TRUE(grid().defined());
}

class Base : public ::testing::Test {
 protected:
  Tensor inherited[1] = {at::full({2}, on_paddle() ? 1 : 2, kFloat)};
#ifdef NEITHER
  Tensor absent;
#endif
 private:
  Tensor hidden;
};
class Same3 : public Base {};
TEST_F(Same3, ShapeOnly) { EXPECT_EQ(inherited[0].numel(), 2); }

// One side throws, and the other does not compile.
TEST(Missing, WhereTorchThrows) { EXPECT_EQ(grid().narrow(0, 7, 1).numel(), 3); }
TEST(Inconclusive, WherePaddleThrows) { grid()._PD_GetInner(), grid().reshape({5}); }

// Two exceptions agree only if they come from the same call.
static int64_t rows(bool fits) { return fits ? 3 : 5; }
static Tensor twice(bool first_fits) {
  Tensor x = grid().reshape({rows(first_fits), 2});
  return x.reshape({5});
}
TEST(Same, ThrowsInAHelper) { EXPECT_ANY_THROW(twice(true)); }
TEST(Inconclusive, ThrowsApartInAHelper) { EXPECT_ANY_THROW(twice(on_paddle())); }
static void each_of(std::vector<int64_t> counts) {
  for (int64_t count : counts) grid().reshape({count, 2});
}
TEST(Inconclusive, ThrowsInAHelpersLoop) { EXPECT_ANY_THROW(each_of({rows(on_paddle()), 7})); }
TEST(Same, ThrowsInEachIteration) {
  for (int64_t count : {5, 7}) {
    EXPECT_THROW(
        grid().reshape({count}),
        std::exception);
  }
}
TEST(Inconclusive, ThrowsApart) {
  EXPECT_ANY_THROW(grid().reshape({rows(on_paddle()), 2}).view({7}));
}
TEST(Inconclusive, ThrowsFromOneOfTwo) {
  EXPECT_ANY_THROW(grid().reshape({rows(on_paddle()), 2}).reshape({5}));
}
TEST(Inconclusive, MessageInAVariable) {
  std::string message;
  try { grid().reshape({5}); } catch (const std::exception& error) { message = error.what(); }
  EXPECT_NE(message, "");
  EXPECT_GT(message.size(), 0u);
}
TEST(Same, AddressInATensor) {
  int64_t address = reinterpret_cast<int64_t>(&address);
  EXPECT_PRED1([](const Tensor& x) { return x.defined(); }, at::from_blob(&address, {1}, kLong));
}

// A fixture's field, and an overload, that one side lacks.
class Missing4 : public ::testing::Test {
  at::TensorGeometry unnamed_by_the_test;
};
TEST_F(Missing4, InAField) { EXPECT_TRUE(grid().defined()); }
static int rank(const at::TensorGeometry* shape) { return 1; }
static int rank(...) { return 2; }
TEST(Inconclusive, OtherOverload) { EXPECT_GT(rank(nullptr), 0); }

// A typed test lacks only the types that do not compile.
struct Named {
  template <class T>
  static std::string GetName(int) { return std::is_same_v<T, Fake> ? "Same" : "Missing"; }
};
template <class T>
struct Typed : ::testing::Test {
  T value = [] { if constexpr (std::is_same_v<T, Fake>) return Fake(); else return grid(); }();
};
using Types = ::testing::Types<Fake, Tensor>;
TYPED_TEST_SUITE(Typed, Types, Named);
TYPED_TEST(Typed, Directly) { EXPECT_EQ(this->value.count_nonzero().numel(), 1); }
TYPED_TEST(Typed, InATemplate) { EXPECT_GT(counted(this->value), 0); }

}  // namespace test
}  // namespace at
