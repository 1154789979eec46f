#include <fmt/format.h>

#include <fedengine/engine/error.hpp>
#include <fedengine/nn/chain.hpp>
#include <fedengine/nn/conv.hpp>
#include <fedengine/nn/layers.hpp>

namespace fedengine::nn {

using Kind = Link::Kind;

Shape shape_after(const Link& link, const Shape& shape) {
  if (link.kind == Kind::dropout) return shape;
  if (link.kind == Kind::dense || link.kind == Kind::projection) return {link.width};
  const Index window = link.kind == Kind::pool ? 2 : link.kernel;
  if (shape.rank() != 3 || shape[1] < window || shape[2] < window) {
    throw InputError(fmt::format("a {0}x{0} {1} needs images of at least that size, but gets {2}",
                                 window, link.kind == Kind::pool ? "pooling" : "convolution",
                                 shape.str()));
  }
  if (link.kind == Kind::pool) return {shape[0], shape[1] / 2, shape[2] / 2};
  return {link.width, shape[1] - window + 1, shape[2] - window + 1};
}

double count_parameters(const Links& links, const Shape& sample, Index classes) {
  Shape shape = sample;
  double parameters = 0;
  const auto count = [&](const Link& link) {
    const Index inputs =
        link.kind == Kind::conv ? shape[0] * link.kernel * link.kernel : shape.numel();
    parameters += static_cast<double>(link.width) * (static_cast<double>(inputs) + 1);
    shape = shape_after(link, shape);
  };
  std::ranges::for_each(links, count);
  count({Kind::dense, classes});
  return parameters;
}

Links projection_head(Index features, Index outputs) {
  if (outputs == 0) return {};
  return {{Kind::dense, features}, {Kind::projection, outputs}};
}

Widths widths_of(const Links& links) {
  Widths widths;
  for (const Link& link : links) {
    if (link.width > 0) widths.push_back(link.width);
  }
  return widths;
}

Links resized(Links links, std::span<const Index> widths) {
  auto width = widths.begin();
  for (Link& link : links) {
    if (link.width > 0) link.width = *width++;
  }
  return links;
}

Chain::Chain(const Links& links, const Shape& sample, Index classes, const std::string& last_name) {
  Shape shape = sample;
  int convs = 0;
  int denses = 0;

  // Each layer with weights reads the latest group's units, which after flattening are blocks.
  const auto reads_units = [&](const std::string& name, Index inputs) {
    if (groups_.empty()) return;
    groups_.back().consumers.push_back({name + ".weight", 1, inputs / groups_.back().units});
  };
  const auto next_dense = [&](std::string name) {
    if (shape.rank() != 1) body_.add(Flatten());
    if (name.empty()) name = fmt::format("fc{}", ++denses);
    reads_units(name, shape.numel());
    return name;
  };

  for (const Link& link : links) {
    const Shape next = shape_after(link, shape);
    std::string name;
    if (link.kind == Kind::pool) {
      body_.add(MaxPool2d(2));
    } else if (link.kind == Kind::dropout) {
      body_.add(Dropout(link.probability));
    } else if (link.kind == Kind::conv) {
      name = fmt::format("conv{}", ++convs);
      reads_units(name, shape[0]);
      body_.add(name, Conv2d(shape[0], link.width, link.kernel));
    } else {
      name = next_dense("");
      body_.add(name, Linear(shape.numel(), link.width));
    }
    if (link.kind == Kind::conv || link.kind == Kind::dense) body_.add(ReLU());
    if (!name.empty()) groups_.push_back({link.width, {{name + ".weight"}, {name + ".bias"}}, {}});
    shape = next;
  }
  head_ = &add_module(next_dense(last_name), Linear(shape.numel(), classes));
}

}  // namespace fedengine::nn
