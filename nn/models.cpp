#include <fmt/format.h>

#include <charconv>

#include <fedengine/engine/error.hpp>
#include <fedengine/engine/names.hpp>
#include <fedengine/nn/chain.hpp>
#include <fedengine/nn/models.hpp>

namespace fedengine::nn {
namespace {

using Links = std::vector<Link>;

Link conv(Index filters, Index kernel) { return {Link::Kind::conv, filters, kernel}; }
Link dense(Index units) { return {Link::Kind::dense, units}; }
Link dropout(float probability) {
  return {.kind = Link::Kind::dropout, .probability = probability};
}
constexpr Link pool{Link::Kind::pool};

const std::vector<std::pair<std::string, Links>>& built_in() {
  static const std::vector<std::pair<std::string, Links>> models{
      {"softmax", {}},
      {"mlp", {dense(200), dense(200)}},
      {"lenet", {conv(6, 5), pool, conv(16, 5), pool, dense(120), dense(84)}},
      {"cnn", {conv(32, 5), pool, conv(64, 5), pool, dense(512)}},
      {"small-cnn",
       {conv(6, 3), pool, conv(16, 3), pool, conv(32, 3), dropout(0.25F), dense(120), dropout(0.2F),
        dense(84), dropout(0.2F)}},
      {"cross-device-cnn",
       {conv(32, 3), conv(64, 3), pool, dropout(0.25F), dense(128), dropout(0.5F)}},
  };
  return models;
}

// `widths` is what follows "mlp", such as ":200:200".
Links mlp_links(std::string_view widths) {
  Links links;
  const char* const end = widths.data() + widths.size();
  for (const char* at = widths.data(); at != end;) {
    Index width = 0;
    const auto parsed = std::from_chars(at + 1, end, width);
    if (*at != ':' || parsed.ec != std::errc() || width < 1) {
      throw InputError("its widths must be positive whole numbers, as in mlp:200:200");
    }
    links.push_back(dense(width));
    at = parsed.ptr;
  }
  return links;
}

// Fits the links to the data, before any memory is spent on them.
Links complete(Links links, const Shape& sample, Index classes, Index projection) {
  Shape shape = sample;
  double parameters = 0;
  const auto count = [&](const Link& link) {
    const Shape next = shape_after(link, shape);
    const Index inputs =
        link.kind == Link::Kind::conv ? shape[0] * link.kernel * link.kernel : shape.numel();
    parameters += static_cast<double>(link.width) * (static_cast<double>(inputs) + 1);
    shape = next;
  };
  std::ranges::for_each(links, count);
  if (projection > 0) {
    count(links.emplace_back(dense(shape.numel())));
    count(links.emplace_back(Link{Link::Kind::projection, projection}));
  }
  count(dense(classes));
  if (parameters > max_parameters) {
    throw InputError(fmt::format("it would have {:.0f} parameters, and the limit is {}", parameters,
                                 max_parameters));
  }
  return links;
}

}  // namespace

std::vector<std::string> model_names() {
  std::vector<std::string> names;
  for (const auto& [name, links] : built_in()) names.push_back(name);
  return names;
}

Architecture make_architecture(std::string_view model, const Shape& sample, Index classes,
                               Index projection) {
  const bool own_widths = model.starts_with("mlp:");
  Links links = own_widths ? Links() : built_in()[find_name("model", model, model_names())].second;
  try {
    if (own_widths) links = mlp_links(model.substr(3));
    links = complete(links, sample, classes, projection);
  } catch (const InputError& error) {
    throw InputError(fmt::format("model '{}': {}", model, error.what()));
  }

  Architecture architecture{std::string(model)};
  for (const Link& link : links) {
    if (link.width > 0) architecture.widths.push_back(link.width);
  }
  architecture.build = [=, count = architecture.widths.size()](const Widths& widths) {
    if (widths.size() != count) {
      throw InputError(fmt::format("the model has {} widths, not {}", count, widths.size()));
    }
    Links resized = links;
    auto width = widths.begin();
    for (Link& link : resized) {
      if (link.width > 0) link.width = *width++;
    }
    return std::make_unique<Chain>(resized, sample, classes);
  };
  return architecture;
}

}  // namespace fedengine::nn
