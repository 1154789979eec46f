#include <vector>

#include <fedengine/engine/random.hpp>
#include <fedengine/kernels/cpu/dot_products.hpp>
#include <fedengine/kernels/cpu_backend.hpp>
#include <fedengine/tests/support/catch.hpp>

namespace fedengine::kernels {
namespace {

TEST_CASE("dot products of doubles are exact on whole numbers, under every instruction set") {
  Random random(1);
  const auto draw = [&](Index count) {
    std::vector<double> values(count);
    // The products need more bits than a float has.
    for (double& value : values) value = static_cast<double>(random.below(2'000'000) - 1'000'000);
    return values;
  };
  for (const std::string& set : instruction_sets()) {
    const auto backend = make_cpu_backend(set);
    for (int trial = 0; trial < 60; ++trial) {
      const Index rows = 1 + random.below(40);
      const Index columns = 1 + random.below(70);
      const Index depth = 1 + random.below(20);
      const Index stride = depth + random.below(3);
      const Index c_row = columns + random.below(3);
      const bool upper = trial % 2 == 1;
      const std::vector<double> a = draw(rows * stride);
      const std::vector<double> b = draw(columns * stride);
      std::vector<double> wanted = draw(rows * c_row);
      std::vector<double> c = wanted;
      backend->run(AddDotProducts{rows, columns, depth, a.data(), b.data(), stride, c.data(), c_row,
                                  -2, upper});
      for (Index at = 0; at < rows * columns; ++at) {
        const Index i = at / columns;
        const Index j = at % columns;
        for (Index k = 0; k < depth; ++k)
          wanted[i * c_row + j] -= 2 * a[i * stride + k] * b[j * stride + k];
        if (upper && j < i) wanted[i * c_row + j] = c[i * c_row + j];
      }
      CAPTURE(set, rows, columns, depth, upper);
      CHECK(c == wanted);
    }
  }
}

}  // namespace
}  // namespace fedengine::kernels
