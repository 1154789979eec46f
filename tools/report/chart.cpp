#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <span>

#include <fedengine/tools/report/chart.hpp>
#include <fedengine/tools/report/scale.hpp>
#include <fedengine/tools/report/text.hpp>

namespace fedengine::report {
namespace {

// The picture, and the plotting area inside it.
constexpr double width = 540;
constexpr double height = 350;
constexpr double left = 66;
constexpr double right = width - 22;
constexpr double top = 40;
constexpr double bottom = height - 48;

// Okabe and Ito's palette, which colour-blind readers can tell apart, without its faint yellow.
// The two counts share no factor, so neighbours differ in both and 35 series are all distinct.
constexpr std::array colours{"#0072b2", "#d55e00", "#009e73", "#cc79a7",
                             "#e69f00", "#56b4e9", "#222222"};
constexpr std::array dashes{"none", "8 3", "2 2.5", "9 3 2 3", "4 4"};

std::string pen(std::size_t index) {
  return fmt::format(R"(stroke="{}" stroke-dasharray="{}")", colours[index % colours.size()],
                     dashes[index % dashes.size()]);
}

std::pair<Scale, Scale> scales_of(const Chart& chart) {
  double end = 0;
  double low = std::numeric_limits<double>::infinity();
  double high = -low;
  for (const Series& series : chart.series) {
    for (const Point& point : series.points) {
      end = std::max(end, point.x);
      low = std::min(low, point.y);
      high = std::max(high, point.y);
    }
  }
  if (low > high) low = high = 1;
  return {Scale::linear(0, end, chart.whole_x ? 1 : 0),
          chart.logarithmic_y ? Scale::logarithmic(low, high) : Scale::linear(low, high)};
}

double pixel_x(const Scale& scale, double x) { return std::lerp(left, right, scale.position(x)); }
double pixel_y(const Scale& scale, double y) { return std::lerp(bottom, top, scale.position(y)); }

std::string draw_axes(const Chart& chart, const Scale& x_scale, const Scale& y_scale) {
  std::string grid;
  std::string labels;
  for (const auto& [value, label] : x_scale.ticks()) {
    const double x = pixel_x(x_scale, value);
    grid += fmt::format("M{:.1f} {}V{}", x, top, bottom);
    labels += fmt::format(R"(<text x="{:.1f}" y="{}">{}</text>)", x, bottom + 18, label);
  }
  for (const auto& [value, label] : y_scale.ticks()) {
    const double y = pixel_y(y_scale, value);
    grid += fmt::format("M{} {:.1f}H{}", left, y, right);
    labels += fmt::format(R"(<text x="{}" y="{:.1f}" text-anchor="end">{}</text>)", left - 7, y + 4,
                          label);
  }
  labels += fmt::format(R"(<text x="{}" y="{}">{}</text>)", (left + right) / 2, height - 9,
                        escape_markup(chart.x_label));
  labels += fmt::format(R"svg(<text transform="translate(14 {}) rotate(-90)">{}</text>)svg",
                        (top + bottom) / 2, escape_markup(chart.y_label));
  return fmt::format(R"(<path d="{}" stroke="#e6e8eb"/>
<path d="M{} {}V{}H{}" stroke="#8a9099" fill="none"/>
<g fill="#4a5058" text-anchor="middle">{}</g>
)",
                     grid, left, top, bottom, right, labels);
}

// The points in runs that each span less than `columns` pixels.
std::vector<std::span<const Point>> slices(std::span<const Point> pixels, double columns) {
  std::vector<std::span<const Point>> all;
  while (!pixels.empty()) {
    const auto end = std::ranges::lower_bound(pixels, pixels.front().x + columns, {}, &Point::x);
    all.emplace_back(pixels.begin(), end);
    pixels = pixels.subspan(all.back().size());
  }
  return all;
}

// Of the points in one column of pixels only the extremes show.
std::vector<Point> extremes(std::span<const Point> pixels) {
  std::vector<Point> kept;
  for (const std::span<const Point> slice : slices(pixels, 1)) {
    const auto [low, high] = std::ranges::minmax_element(slice, {}, &Point::y);
    kept.insert(kept.end(), {*std::min(low, high), *std::max(low, high)});
  }
  return kept;
}

std::vector<Point> smoothed(std::span<const Point> pixels) {
  std::vector<Point> means{pixels.front()};
  for (const std::span<const Point> slice : slices(pixels, 5)) {
    Point& mean = means.emplace_back(Point{0, 0});
    for (const auto& [x, y] : slice) {
      mean.x += x / static_cast<double>(slice.size());
      mean.y += y / static_cast<double>(slice.size());
    }
  }
  return means;
}

std::string polyline(const std::vector<Point>& pixels, const std::string& attributes) {
  std::string points;
  for (const auto& [x, y] : pixels) points += fmt::format("{:.1f},{:.1f} ", x, y);
  return fmt::format(R"(<polyline points="{}" fill="none" {}/>)", points, attributes);
}

bool is_dense(const Series& series) { return series.points.size() > 300; }

std::string draw_series(const Chart& chart, std::size_t index, const Scale& x_scale,
                        const Scale& y_scale) {
  const Series& series = chart.series[index];
  const char* const colour = colours[index % colours.size()];
  std::vector<Point> pixels;
  pixels.reserve(series.points.size());
  for (const auto& [x, y] : series.points) {
    pixels.push_back({pixel_x(x_scale, x), pixel_y(y_scale, y)});
  }

  std::string svg = fmt::format(R"(<g class="series s{}" fill="{}"><title>{}</title>)", index,
                                colour, escape_markup(series.label));
  if (is_dense(series)) {
    svg += polyline(extremes(pixels), fmt::format(R"(stroke="{}" opacity="0.18")", colour));
    pixels = smoothed(pixels);
  } else if (pixels.size() == 1 || (pixels.size() <= 25 && chart.series.size() <= colours.size())) {
    for (const auto& [x, y] : pixels) {
      svg += fmt::format(R"(<circle cx="{:.1f}" cy="{:.1f}" r="2.6"/>)", x, y);
    }
  }
  return svg + polyline(pixels, R"(stroke-width="1.8" )" + pen(index)) + "</g>\n";
}

}  // namespace

std::string to_svg(const Chart& chart) {
  const auto [x_scale, y_scale] = scales_of(chart);
  std::string svg = fmt::format(
      R"(<svg viewBox="0 0 {0} {1}" role="img" aria-label="{2}" font-size="13" stroke-linejoin="round">
<text x="{3}" y="22" font-size="15" font-weight="600">{2}</text>
)",
      width, height, escape_markup(chart.title), left);
  svg += draw_axes(chart, x_scale, y_scale);
  if (std::ranges::any_of(chart.series, is_dense)) {
    svg += fmt::format(R"(<text x="{}" y="22" text-anchor="end" fill="#6b727c">smoothed</text>)",
                       right);
  }
  for (std::size_t i = 0; i < chart.series.size(); ++i) {
    svg += draw_series(chart, i, x_scale, y_scale);
  }
  return svg + "</svg>\n";
}

std::string line_sample(std::size_t index) {
  return fmt::format(
      R"(<svg width="32" height="10" aria-hidden="true"><path d="M0 5H32" stroke-width="2.4" {}/></svg>)",
      pen(index));
}

}  // namespace fedengine::report
