#include <fedengine/kernels/cpu/targets.hpp>
#include <fedengine/kernels/cpu_backend.hpp>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "fedengine/kernels/cpu/cpu_backend.cpp"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

namespace fedengine::kernels::cpu::HWY_NAMESPACE {

// One for each op family, from the file of that name.
void provide_batch(Backend&), provide_conv(Backend&), provide_dot_products(Backend&),
    provide_elementwise(Backend&), provide_embedding(Backend&), provide_fixed_point(Backend&),
    provide_linear(Backend&), provide_loss(Backend&), provide_matmul(Backend&),
    provide_norm(Backend&), provide_pool(Backend&), provide_random(Backend&),
    provide_recurrent(Backend&), provide_reduce(Backend&), provide_trimmed_mean(Backend&);

void provide_all(Backend& backend) {
  for (const auto provide :
       {provide_batch, provide_conv, provide_dot_products, provide_elementwise, provide_embedding,
        provide_fixed_point, provide_linear, provide_loss, provide_matmul, provide_norm,
        provide_pool, provide_random, provide_recurrent, provide_reduce, provide_trimmed_mean}) {
    provide(backend);
  }
}

}  // namespace fedengine::kernels::cpu::HWY_NAMESPACE

#if HWY_ONCE
namespace fedengine::kernels {
namespace {

struct InstructionSet {
  std::string name;
  void (*provide)(Backend&);
};

std::vector<InstructionSet> usable_sets() {
  std::vector<InstructionSet> sets;
  const auto add = [&](std::int64_t target, const char* name, void (*provide)(Backend&)) {
    if (provide != nullptr && (hwy::SupportedTargets() & target) != 0)
      sets.push_back({name, provide});
  };
  {
    using namespace cpu;  // Highway's macros give the function for a target, or null.
    add(HWY_AVX3, "AVX-512", HWY_CHOOSE_AVX3(provide_all));
    add(HWY_AVX2, "AVX2", HWY_CHOOSE_AVX2(provide_all));
    add(HWY_NEON, "NEON", HWY_CHOOSE_NEON(provide_all));
    if (sets.empty() || sets.back().provide != &HWY_STATIC_DISPATCH(provide_all)) {
      sets.push_back({"portable", &HWY_STATIC_DISPATCH(provide_all)});
    }
  }
  return sets;
}

}  // namespace

std::vector<std::string> instruction_sets() {
  std::vector<std::string> names;
  for (const InstructionSet& set : usable_sets()) names.push_back(set.name);
  return names;
}

std::unique_ptr<Backend> make_cpu_backend(const std::string& instruction_set) {
  for (const InstructionSet& set : usable_sets()) {
    if (set.name != instruction_set) continue;
    auto backend = std::make_unique<HostBackend>("CPU (" + set.name + ")");
    set.provide(*backend);
    return backend;
  }
  throw std::invalid_argument("this machine cannot run the instruction set " + instruction_set);
}

}  // namespace fedengine::kernels
#endif
