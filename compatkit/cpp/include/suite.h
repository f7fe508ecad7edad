// Ends a file of tests: the entry point that runs one of them, and lists them all.
#include <assertions.h>

int compatkit_main(int, char**) asm("main") __attribute__((weak, visibility("hidden")));

namespace compatkit {

inline Result run_tests() {
  // The worker sets this to a test's name, or to what matches none.
  ::testing::GTEST_FLAG(filter) = std::getenv("COMPATKIT_TEST");
  ::testing::GTEST_FLAG(catch_exceptions) = false;
  char name[] = "test", *arguments[] = {name, nullptr};
  int count = 1;
  static std::jmp_buf here;
  if (way_out = &here; setjmp(here)) return nullptr;
  if (compatkit_main) {
    compatkit_main(count, arguments);
  } else {
    ::testing::InitGoogleTest(&count, arguments);
    (void)RUN_ALL_TESTS();
  }
  const auto& all = *::testing::UnitTest::GetInstance();
  for (int suite = 0; suite < all.total_test_suite_count(); ++suite) {
    for (int at = 0; at < all.GetTestSuite(suite)->total_test_count(); ++at) {
      const auto& test = *all.GetTestSuite(suite)->GetTestInfo(at);
      std::string full = std::string(test.test_suite_name()) + "." + test.name();
      tell(test.should_run() ? "ran" : "listed", test.file(), test.line(), full);
    }
  }
  return nullptr;
}

}  // namespace compatkit

COMPATKIT_EXPORT int64_t compatkit_tests(compatkit::Sink sink) {
  return compatkit::run(compatkit::run_tests, sink);
}

// Runs the destructors of static variables, as the end of a program does.
extern char compatkit_handle asm("__dso_handle") __attribute__((visibility("hidden")));
COMPATKIT_EXPORT void compatkit_end() { abi::__cxa_finalize(&compatkit_handle); }

// For the stand-ins of functions that are declared and nowhere defined.
COMPATKIT_EXPORT void compatkit_lacks(int error) { compatkit::lacks(error); }
