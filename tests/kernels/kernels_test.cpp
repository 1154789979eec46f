#include <array>
#include <filesystem>
#include <fstream>
#include <set>
#include <string>

#include <fedengine/kernels/cpu_backend.hpp>
#include <fedengine/kernels/random.hpp>
#include <fedengine/tests/conformance/layer.hpp>
#include <fedengine/tests/support/catch.hpp>

namespace fedengine::conformance {
namespace {

void check_passed(const CaseResult& result) {
  INFO(result.name << ": " << result.detail);
  CHECK(result.passed);
}

TEST_CASE("every instruction set passes the op cases") {
  REQUIRE_FALSE(kernels::instruction_sets().empty());
  for (const std::string& set : kernels::instruction_sets()) {
    INFO(set);
    for (const CaseResult& result : check_device(Device(kernels::make_cpu_backend(set)))) {
      check_passed(result);
    }
  }
}

TEST_CASE("the reference's gradients match its finite differences") {
  const std::vector<CaseResult> results =
      check_device(reference_device(), Precision::fp32, "gradient/");
  REQUIRE_FALSE(results.empty());
  for (const CaseResult& result : results) check_passed(result);
}

Cases random_cases(Random random, int rounds) {
  const auto from = [&](Index low, Index high) { return low + random.below(high - low + 1); };
  // Small sizes as often as large ones.
  const auto up_to = [&](Index high) { return from(1, from(0, 1) == 0 ? high : high / 8 + 1); };
  const auto coin = [&] { return from(0, 1) == 1; };

  Cases cases;
  for (int round = 0; round < rounds; ++round) {
    add_cases(cases, kernels::LinearShape{from(1, 3), up_to(70), up_to(200), up_to(140), coin()},
              variant(from(0, 21)));
    add_cases(
        cases,
        kernels::Matmul{
            from(1, 3), up_to(70), up_to(90), up_to(90), {nullptr, coin()}, {nullptr, coin()}},
        coin());

    // A third are wide, square and unstrided, as the fastest paths want.
    const bool wide = round % 3 == 0;
    kernels::ConvShape conv{.clients = from(1, 2), .batch = from(1, wide ? 8 : 3)};
    conv.channels = wide ? from(12, 40) : up_to(24);
    conv.filters = wide ? from(16, 70) : up_to(70);
    conv.kernel_height = wide ? 3 + 2 * from(0, 1) : from(1, 6);
    conv.kernel_width = wide || coin() ? conv.kernel_height : from(1, 6);
    conv.stride = wide || coin() ? 1 : from(2, 3);
    conv.padding = coin() ? 0 : from(1, 3);
    const Index spare = (wide ? 6 : 12) - 2 * conv.padding;
    conv.height = std::max<Index>(1, conv.kernel_height + from(-2 * conv.padding, spare));
    conv.width = std::max<Index>(1, conv.kernel_width + from(-2 * conv.padding, spare));
    const bool can_pool = conv.out_height() > 1 && conv.out_width() > 1;
    conv.epilogue = static_cast<kernels::Epilogue>(from(0, can_pool ? 2 : 1));
    add_cases(cases, conv, variant(from(0, 21)));

    // As in the late stages of a deep network: few pixels, many channels and much padding.
    if (!wide) continue;
    const Index kernel = coin() ? 3 : from(1, 4);
    kernels::ConvShape deep{1,          from(1, 11),   from(1, 5),
                            from(1, 5), from(30, 140), up_to(40),
                            kernel,     kernel,        coin() ? 1 : from(1, 3),
                            kernel / 2};
    deep.epilogue = static_cast<kernels::Epilogue>(from(0, 1));
    add_cases(cases, deep, variant(from(0, 21)));
  }
  return cases;
}

TEST_CASE("conv, linear and matmul match the reference on random shapes") {
  for (const std::string& set : kernels::instruction_sets()) {
    INFO(set);
    const Device device(kernels::make_cpu_backend(set));
    for (const Case& which : random_cases(Random().fork(set), 120)) {
      check_passed(run_case(which, device));
    }
  }
}

TEST_CASE("every kernel that a header declares has cases") {
  std::set<std::string> declared;
  const std::string marker = "string_view name = \"";
  for (const auto& entry : std::filesystem::directory_iterator(FEDENGINE_KERNELS)) {
    if (entry.path().extension() != ".hpp") continue;
    std::ifstream header(entry.path());
    for (std::string line; std::getline(header, line);) {
      if (line.find(marker) == std::string::npos) continue;
      const std::size_t first = line.find(marker) + marker.size();
      declared.insert(line.substr(first, line.rfind('"') - first));
    }
  }

  // A device without kernels fails each case, naming the kernel that the case asked for.
  std::set<std::string> asked_for;
  for (const CaseResult& result :
       check_device(Device(std::make_unique<kernels::HostBackend>("nothing")))) {
    REQUIRE_THAT(result.detail, ContainsSubstring("nothing has no kernel"));
    const std::string kernel = result.detail.substr(result.detail.rfind(' ') + 1);
    if (result.name.starts_with(kernel + "/")) asked_for.insert(kernel);
    // Passes that work only together share cases, which are named for their family.
    const std::string family = result.name.substr(0, result.name.find('/')) + "_";
    if (!kernel.starts_with(family)) continue;
    for (const char* pass : {"memory", "forward", "backward"}) {
      if (declared.contains(family + pass)) asked_for.insert(family + pass);
    }
  }
  CHECK(asked_for == declared);
}

// What the list says of a device whose matmul is the reference's, followed by `fault`.
std::string verdict(const std::function<void(const kernels::Matmul&)>& fault,
                    Precision precision = Precision::fp32) {
  auto backend = std::make_unique<kernels::HostBackend>("faulty");
  backend->provide<kernels::Matmul>([&](const kernels::Matmul& call) {
    reference_device().run(call);
    fault(call);
  });
  const CaseResult result =
      check_device(Device(std::move(backend)), precision, "matmul/count=3").at(0);
  return result.passed ? "passed" : result.detail;
}

TEST_CASE("the op cases notice faults") {
  using Call = const kernels::Matmul&;
  const auto slightly_off = [](Call call) { call.c[5] += 1e-4F; };
  CHECK(verdict([](Call) {}) == "passed");
  CHECK(verdict(slightly_off, Precision::tf32) == "passed");
  CHECK_THAT(verdict(slightly_off), ContainsSubstring("c[5]"));
  CHECK_THAT(verdict([](Call call) { call.c[5] = not_a_number; }), ContainsSubstring("is nan"));
  CHECK_THAT(verdict([](Call call) { call.c[5] = call.c[-1]; }), ContainsSubstring("not written"));
  CHECK_THAT(verdict([](Call call) { call.c[-1] = 0; }), ContainsSubstring("c[-1]"));
  CHECK_THAT(verdict([](Call call) { call.c[call.count * call.rows * call.columns] = 0; }),
             ContainsSubstring("not the kernel's to write"));
  CHECK_THAT(verdict([](Call call) { *const_cast<float*>(call.b.data) *= 1.000001F; }),
             ContainsSubstring("b[0]"));
}

TEST_CASE("Philox gives the known answers that come with Random123") {
  using Words = std::array<std::uint32_t, 4>;
  constexpr std::uint64_t ones = ~std::uint64_t{0};
  CHECK(kernels::philox(0, 0, 0) == Words{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8});
  CHECK(kernels::philox(ones, ones, ones) == Words{0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd});
  CHECK(kernels::philox(0x299f31d0'a4093822, 0x85a308d3'243f6a88, 0x03707344'13198a2e) ==
        Words{0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1});
  CHECK(kernels::unit_float(0) == 0);
  CHECK(kernels::unit_float(0xffffffff) == 1 - 0x1p-24F);
}

}  // namespace
}  // namespace fedengine::conformance
