#pragma once

#include <tuple>

#include <fedengine/kernels/arithmetic.hpp>
#include <fedengine/kernels/update_rules.hpp>

namespace fedengine::kernels {

/// Every back end compiles a Map kernel for each of these.
using Functors =
    std::tuple<Fill, Identity, Affine, Add, Subtract, Multiply, Divide, AddProduct, Exp, Log, Sqrt,
               Relu, ReluGradient, Softplus, SoftplusGradient, Sigmoid, SigmoidGradient, Tanh,
               TanhGradient, Clamp, Sign, Equal, ClipFactor, SgdStep, MomentumStep, NesterovStep,
               AdaGradStep, RmsPropStep, AdamStep, AddPull, ProximalStep>;

/// Calls `visit(Functor{})` for each.
template <class Visitor>
void for_each_functor(Visitor visit) {
  std::apply([&](auto... functors) { (visit(functors), ...); }, Functors{});
}

}  // namespace fedengine::kernels
