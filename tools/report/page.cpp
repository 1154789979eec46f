#include <fmt/format.h>

#include <fedengine/tools/report/curves.hpp>
#include <fedengine/tools/report/page.hpp>
#include <fedengine/tools/report/text.hpp>

namespace fedengine::report {
namespace {

constexpr std::string_view style = R"(
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2026; background: #fff;
       max-width: 1120px; margin: 0 auto; padding: 24px 20px 48px }
h1 { font-size: 26px; line-height: 1.25; margin: 0 0 4px }
h2 { font-size: 18px; margin: 32px 0 8px }
h1, p, dd, li { overflow-wrap: anywhere }
.note { color: #565d66; margin: 0 }
.summary { overflow-x: auto; margin: 22px 0 8px }
.summary + .note { font-size: 13px }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums }
th, td { padding: 5px 10px; text-align: left; border-bottom: 1px solid #e6e8eb }
th { font-size: 14px; vertical-align: bottom; border-bottom-color: #8a9099 }
tbody tr:hover { background: #f4f6f8 }
.number { text-align: right }
td.number { white-space: nowrap }
.sample { width: 32px }
.stopped { background: #fdf3e7; border-left: 3px solid #d55e00; padding: 6px 12px; margin: 10px 0 }
.legend { position: sticky; top: 0; z-index: 1; background: #fff; max-height: 25vh; overflow-y: auto;
          display: flex; flex-wrap: wrap; gap: 0 20px; list-style: none; font-size: 13px;
          margin: 0; padding: 8px 0; cursor: default }
.curves { margin-top: 22px }
.charts { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(400px, 100%), 1fr));
          gap: 12px 24px }
dl { columns: 3 300px; column-gap: 32px; margin: 0; font-size: 14px }
dl div { display: flex; justify-content: space-between; gap: 16px; padding: 3px 0;
         border-bottom: 1px solid #e6e8eb; break-inside: avoid }
dt { color: #565d66; white-space: nowrap }
dd { margin: 0; text-align: right }
pre { background: #f4f6f8; padding: 12px 14px; margin: 0; border-radius: 4px; font-size: 13px;
      white-space: pre-wrap; overflow-wrap: anywhere }
@media print { .legend { position: static; max-height: none } .charts svg { break-inside: avoid } }
)";

// Pointing at a run, in the table, the legend or a chart, fades the others.
std::string highlight_style(std::size_t runs) {
  std::string rules;
  for (std::size_t i = 0; runs > 1 && i < runs; ++i) {
    rules += fmt::format("body:has(.s{0}:hover) .series:not(.s{0}) {{ opacity: .12 }}\n", i);
  }
  return rules;
}

// With `of_runs`, row i is that of run i, and starts with a sample of its line.
std::string to_html(const Table& table, bool of_runs) {
  if (table.rows.empty()) return "";
  const auto cell = [&](std::string_view tag, std::size_t column, std::string_view text) {
    return fmt::format("<{0}{1}>{2}</{0}>", tag,
                       table.columns[column].numeric ? R"( class="number")" : "",
                       escape_markup(text));
  };
  std::string html = R"(<div class="summary"><table><thead><tr>)";
  if (of_runs) html += R"(<th class="sample"></th>)";
  for (std::size_t i = 0; i < table.columns.size(); ++i) {
    html += cell("th", i, table.columns[i].heading);
  }
  html += "</tr></thead><tbody>\n";
  for (std::size_t row = 0; row < table.rows.size(); ++row) {
    html += of_runs ? fmt::format(R"(<tr class="s{}"><td>{}</td>)", row, line_sample(row)) : "<tr>";
    for (std::size_t i = 0; i < table.columns.size(); ++i)
      html += cell("td", i, table.rows[row][i]);
    html += "</tr>\n";
  }
  return html + "</tbody></table></div>\n";
}

std::string summary(const std::vector<RunResult>& runs) {
  std::string html = to_html(summary_table(runs), true) + to_html(analysis_table(runs), false);
  html += "<p class=\"note\">";
  for (const std::string& note : notes_of(runs)) html += escape_markup(note) + " ";
  html += "Training time leaves out loading and scoring.</p>\n";
  for (const RunResult& run : runs) {
    if (run.cause.empty()) continue;
    html += fmt::format("<p class=\"stopped\"><b>{}</b> {}: {}</p>\n", escape_markup(run.label()),
                        escape_markup(run.stopped), escape_markup(run.cause));
  }
  return html;
}

std::string curves(const std::vector<RunResult>& runs) {
  std::string html = "<section class=\"curves\">\n";
  if (runs.size() > 1) {
    html += "<ul class=\"legend\">\n";
    for (std::size_t i = 0; i < runs.size(); ++i) {
      html += fmt::format("<li class=\"s{}\">{} {}</li>\n", i, line_sample(i),
                          escape_markup(runs[i].label()));
    }
    html += "</ul>\n";
  }
  html += "<div class=\"charts\">\n";
  for (const Chart& chart : learning_curves(runs)) html += to_svg(chart);
  return html + "</div></section>\n";
}

std::string settings_list(const std::vector<Setting>& settings) {
  std::string html;
  for (const auto& [name, value] : settings) {
    html += fmt::format("<div><dt>{}</dt><dd>{}</dd></div>\n", escape_markup(name),
                        escape_markup(value));
  }
  return html;
}

}  // namespace

std::string to_html(const Page& page) {
  return fmt::format(R"(<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{0}</title>
<style>{1}{2}</style>
</head>
<body>
<h1>{0}</h1>
<p class="note">{3}</p>
{4}{5}<h2>Settings</h2>
<dl>
{6}</dl>
<h2>To repeat this</h2>
<pre>{7}</pre>
</body>
</html>
)",
                     escape_markup(page.title), style, highlight_style(page.runs.size()),
                     escape_markup(page.subtitle), summary(page.runs), curves(page.runs),
                     settings_list(page.settings), escape_markup(page.command));
}

}  // namespace fedengine::report
