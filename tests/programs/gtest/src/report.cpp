#include "report.h"

#include <gtest/gtest.h>

#include <fstream>

static std::string heading;

void write_report(const std::string& name, int number) { std::ofstream(name) << heading << number; }

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  heading = "count: ";
  return RUN_ALL_TESTS();
}
