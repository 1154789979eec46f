// Help, `bench`, `check` and the report.

#include <algorithm>
#include <cmath>

#include <fedengine/datasets/split.hpp>
#include <fedengine/engine/files.hpp>
#include <fedengine/kernels/cpu_backend.hpp>
#include <fedengine/tests/support/catch.hpp>
#include <fedengine/tests/tools/sandbox.hpp>
#include <fedengine/tools/cli/options.hpp>
#include <fedengine/tools/cli/workloads.hpp>
#include <fedengine/tools/report/curves.hpp>
#include <fedengine/tools/report/page.hpp>
#include <fedengine/tools/report/scale.hpp>
#include <fedengine/tools/report/text.hpp>

namespace fedengine::tests {
namespace {

using report::Scale;

Words labels(const Scale& scale) {
  Words all;
  for (const Scale::Tick& tick : scale.ticks()) all.push_back(tick.label);
  return all;
}

// Round 2 is not scored, and round 1 is the best.
report::RunResult three_rounds(const std::string& name) {
  return {{{"algorithm", name}},
          {{0, {}, 2.3, 0.1},
           {1, 1.5, 1.0, 0.75, 100, 1000, 3000, 20},
           {2, 1.0, {}, {}, 100, 1000, 3000, 20},
           {3, 0.5, 1.2, 0.625, 100, 1000, 3000, 25}}};
}

TEST_CASE("the example of central training learns") {
  const Outcome outcome = Sandbox().shell("'" FEDENGINE_EXAMPLE "' data | cut -d ' ' -f 3");
  const Words losses = split(outcome.out, '\n');
  REQUIRE(losses.size() >= 5);
  CHECK(std::stod(losses[4]) < std::stod(losses[0]));
  CHECK(std::stod(losses[4]) < std::log(4) / 2);  // Guessing among four classes gives ln 4.
}

TEST_CASE("the help and the manual name every option") {
  const Sandbox box;
  const std::string manual = read_file(FEDENGINE_SOURCE "/docs/commands.md");
  const Outcome help = box.shell("fedengine run --help");
  CHECK(help.code == 0);
  for (const cli::Option& option : cli::options()) {
    CHECK_THAT(help.out, ContainsSubstring("--" + option.name + " "));
    if (option.algorithm.empty()) CHECK_THAT(manual, ContainsSubstring("`--" + option.name));
  }
  CHECK(box.shell("fedengine --version").out.starts_with("fedengine 0."));
  CHECK(box.shell("fedengine").code == 2);
  CHECK_THAT(box.shell("fedengine compar").err, ContainsSubstring("did you mean 'compare'"));
}

TEST_CASE("bench prints a line of JSON for a workload") {
  const Sandbox box;
  const Outcome outcome = box.shell("fedengine bench mlp --json --seconds 0 --device cpu");
  CHECK(outcome.code == 0);
  CHECK(outcome.out.starts_with(R"({"workload":"mlp","device":"cpu","samples_per_s":)"));
  CHECK_THAT(outcome.out, ContainsSubstring(R"("data":)") && ContainsSubstring(R"("rounds":1,)"));
  CHECK(split(outcome.out, '\n').size() == 1);
  CHECK_THAT(box.shell("fedengine bench smallcnn").err, ContainsSubstring("mean 'small-cnn'"));
  CHECK(box.shell("fedengine bench mlp --conv fast").code == 2);
}

TEST_CASE("the cnn workload has the clients of the example split") {
  const datasets::Partition partition = datasets::split(
      datasets::random_images({1, 1, 1}, 10, 60'000, 10'000, Random()),
      "file:" FEDENGINE_SOURCE "/examples/splits/fashion-mnist-20-clients.csv.gz", 0, Random());
  std::vector<Index> sizes(partition.clients());
  for (Index client = 0; client < partition.clients(); ++client) {
    sizes[client] = partition.size_of(client);
  }
  CHECK(sizes == cli::workloads().front().client_sizes);
}

TEST_CASE("check covers each instruction set, and never passes on no cases") {
  const Sandbox box;
  const Outcome outcome = box.shell("fedengine check --device cpu --only pool");
  CHECK(outcome.code == 0);
  for (const std::string& set : kernels::instruction_sets()) {
    CHECK_THAT(outcome.out,
               ContainsSubstring(kernels::make_cpu_backend(set)->description() + ": "));
  }
  CHECK(box.shell("fedengine check --device cpu --only nothing-at-all").code == 2);
}

// Hidden because it needs Python. CMake runs it where there is one.
TEST_CASE("gpu-check passes a right device, and goes on past a wrong one", "[.gpu-check]") {
  const Sandbox box;
  // A "GPU" that is the CPU with whole cohorts, and a rate that is 5% off under one algorithm.
  box.write("bin/fedengine", R"sh(#!/bin/sh
case "$*" in
  *"--algorithm feddyn"*"--device cuda"*) exec fedengine "$@" --device cpu --lr 0.021 ;;
  *"--device cuda"*) exec fedengine "$@" --device cpu --cohort-width 4 ;;
esac
exec fedengine "$@"
)sh");
  const Outcome outcome =
      box.shell("chmod +x bin/fedengine; " + report::shell_quote(FEDENGINE_SOURCE) +
                "/tools/gpu-check --bin bin --stages rounds,repeat");
  INFO(outcome.out << outcome.err);
  CHECK(outcome.code == 1);
  CHECK_THAT(outcome.out, ContainsSubstring("\n2 of ") && ContainsSubstring("equal bytes"));
  for (const std::string& line : split(outcome.out, '\n')) {
    if (!line.starts_with("rounds")) continue;
    CHECK((line.find("FAILED") == std::string::npos) == (line.find("feddyn") == std::string::npos));
  }
  CHECK_THAT(box.read("gpu-check.json"), ContainsSubstring(R"("passed": false)"));
}

TEST_CASE("ticks are round numbers") {
  CHECK(labels(Scale::linear(0, 3, 1)) == Words{"0", "1", "2", "3"});
  CHECK(labels(Scale::linear(0, 0, 1)) == Words{"0", "1"});
  CHECK(labels(Scale::linear(0, 2000, 1)) == Words{"0", "500", "1000", "1500", "2000"});
  CHECK(labels(Scale::linear(0.3, 0.7)) == Words{"0.3", "0.4", "0.5", "0.6", "0.7"});
  CHECK(labels(Scale::linear(2.3, 2.3)) == Words{"0.0", "0.5", "1.0", "1.5", "2.0", "2.5"});
  CHECK(labels(Scale::logarithmic(0.02, 30)) == Words{"0.01", "0.1", "1", "10", "100"});
  CHECK_THAT(Scale::logarithmic(0.02, 30).position(1), WithinAbs(0.5, 1e-12));
}

TEST_CASE("an axis holds its data, between a few different labels") {
  Random random(1);
  for (int trial = 0; trial < 500; ++trial) {
    const double low = std::pow(10.0, random.uniform(-9, 30));
    const double high = trial % 5 == 0 ? low : low * (1 + std::pow(10.0, random.uniform(-9, 6)));
    for (const Scale& scale : {Scale::linear(low, high), Scale::logarithmic(low, high)}) {
      INFO(low << " to " << high);
      Words all = labels(scale);
      REQUIRE((scale.position(low) >= -1e-6 && scale.position(high) <= 1 + 1e-6));
      REQUIRE((all.size() <= 9 && std::ranges::adjacent_find(all) == all.end()));
    }
  }
}

TEST_CASE("the summary tells the last accuracy from the best") {
  CHECK(report::summary_table({three_rounds("moon")}).rows.at(0) ==
        Words{"moon", "3", "62.50%", "75.00%", "1", "1 min 05 s", "3.0 kB", "9.0 kB"});
  CHECK(report::format_bytes(999'990) == "1.0 MB");
  CHECK(report::format_duration(59.99) == "1 min 00 s");
}

TEST_CASE("curves skip unscored rounds, but count their cost") {
  const std::vector<report::Chart> charts = report::learning_curves({three_rounds("moon")});
  const auto xs = [&](std::size_t chart) {
    std::vector<double> all;
    for (const report::Point& point : charts.at(chart).series.at(0).points) all.push_back(point.x);
    return all;
  };
  CHECK(xs(0) == std::vector<double>{0, 1, 3});
  CHECK(xs(2) == std::vector<double>{1, 2, 3});
  CHECK(xs(3) == std::vector<double>{0, 20, 65});
  CHECK(xs(4) == std::vector<double>{0, 4, 12});
  CHECK(charts[0].series[0].points[1].y == 75);
}

TEST_CASE("a chart of a long run stays small, and keeps a lone spike") {
  report::Chart chart{.series = {{}}};
  for (int x = 0; x <= 100'000; ++x) {
    chart.series[0].points.push_back({static_cast<double>(x), x == 50'000 ? 1.0 : 0.0});
  }
  const std::string svg = report::to_svg(chart);
  CHECK(svg.size() < 20'000);
  // Half-way along the top of the plotting area.
  CHECK_THAT(svg, ContainsSubstring(" 292.0,40.0 ") && ContainsSubstring("smoothed"));
}

TEST_CASE("a report is self-contained, and users' text stays text") {
  const std::string text = "\"><script>";
  report::RunResult stopped{{{text, text}}, {}, text, text};
  const std::string html =
      report::to_html({text, text, {stopped, three_rounds(text)}, {{text, text}}, text});
  for (const char* banned : {"<script", "src=", "href=", "url(", "nan", "inf"}) {
    CHECK_THAT(html, !ContainsSubstring(banned));
  }
  CHECK_THAT(html,
             ContainsSubstring("&#34;&#62;&#60;script&#62;") && ContainsSubstring("<polyline"));
  CHECK(report::printable("a\x1b[2J\n") == "a\\x1b[2J\\x0a");
}

}  // namespace
}  // namespace fedengine::tests
