#pragma once
#include <ATen/ATen.h>

#include <string>

void write_report(const std::string& name, int number);
inline at::Tensor first_row(const at::Tensor& x) { return x.select(0, 0); }
