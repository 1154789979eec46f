#pragma once

#include <functional>
#include <string>
#include <vector>

#include <fedengine/tests/conformance/conformance.hpp>
#include <fedengine/tests/conformance/trial.hpp>

namespace fedengine::conformance {

struct Case {
  std::string name;  ///< Also seeds its random numbers.
  std::function<void(Trial&)> body;
};
using Cases = std::vector<Case>;

CaseResult run_case(const Case& which, Device device, Precision precision = Precision::fp32);

// Each gives `reference` a family's kernels, and appends their cases.
void add_batch(kernels::Backend& reference, Cases& cases);
void add_conv(kernels::Backend& reference, Cases& cases);
void add_elementwise(kernels::Backend& reference, Cases& cases);
void add_embedding(kernels::Backend& reference, Cases& cases);
void add_fixed_point(kernels::Backend& reference, Cases& cases);
void add_linear(kernels::Backend& reference, Cases& cases);
void add_loss(kernels::Backend& reference, Cases& cases);
void add_matmul(kernels::Backend& reference, Cases& cases);
void add_norm(kernels::Backend& reference, Cases& cases);
void add_pool(kernels::Backend& reference, Cases& cases);
void add_random(kernels::Backend& reference, Cases& cases);
void add_recurrent(kernels::Backend& reference, Cases& cases);
void add_reduce(kernels::Backend& reference, Cases& cases);
void add_trimmed_mean(kernels::Backend& reference, Cases& cases);

/// The cases on whole ops, which go through tensors and the tape.
void add_ops(Cases& cases);

}  // namespace fedengine::conformance
