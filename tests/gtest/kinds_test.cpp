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
  write_report("same.txt", grid().numel());
  ASSERT_TRUE(std::filesystem::exists("same.txt"));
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

}  // namespace test
}  // namespace at
