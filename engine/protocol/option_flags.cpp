#include "engine/protocol/option_flags.h"

#include <algorithm>
#include <array>

namespace varve {
namespace {

struct Subject {
  std::string_view heading;
  std::string_view names;  // each between spaces
};

// In the order of --help. An option that is not named here comes last.
constexpr auto kSubjects = std::to_array<Subject>({
    {kCommonHeading, " max-context port host api-key device parallel state-dir "},
    {"The model",
     " model model-name aliases chat-format rope-scaling rope-scale lazy-load idle-unload-s "},
    {"Answers",
     " sampling reasoning-effort reasoning-budget-tokens answer-room repeat-stop-tokens "},
    {"Pictures", " vision mmproj max-picture-tokens "},
    {"Memory", " kv kv-tokens kv-resident vram-limit-mib vram-reserve-mib prefill "},
    {"GPUs and the CPU", " gpu layer-split peer-access pool-workers cpu-isa graphs "},
    {"Experts", " expert-cache expert-profile pcie-frac "},
    {"Drafts (speculative decoding)", " spec spec-min-p mtp mtp-norm suffix-draft "},
    {"The conversation cache",
     " conversation-cache-mib conversation-cache-disk-mib conversation-cache-min-tokens "
     "conversation-cache-slots slot-save-path "},
    {"Access and limits",
     " allow-open-access allowed-hosts cors-origins max-requests max-connections max-body-mib "
     "client-timeout-s "},
    {"Failures", " watchdog-s device-timeout-s min-progress-rate crawl-s engine-wait-s drain-s "},
    {kOtherHeading, ""},
});

// Its subject, and its place there.
std::pair<size_t, size_t> place_of(const Option& option) {
  const std::string word = fmt::format(" {} ", option.name);
  for (size_t subject = 0; subject < kSubjects.size(); ++subject) {
    const size_t place = kSubjects.at(subject).names.find(word);
    if (place != std::string_view::npos) return {subject, place};
  }
  return {kSubjects.size() - 1, 0};
}

void add_rows(CommandLine& line, std::vector<Option> table,
              const std::function<Status(const Option&, const std::string&)>& take) {
  constexpr size_t kFewOptions = 8;
  const bool has_headings = table.size() > kFewOptions;
  std::ranges::stable_sort(table, {}, place_of);
  for (const Option& row : table) {
    if (has_headings) line.heading(kSubjects.at(place_of(row).first).heading);
    const std::string value = row.value_text();
    const bool is_switch = std::holds_alternative<Option::Switch>(row.target);
    line.custom(
        fmt::format("--{}", row.name), row.value_name(),
        fmt::format("{}{}", row.help, value.empty() ? "" : " [" + value + "]"),
        [row, take](const std::string& text) { return take(row, text); },
        is_switch ? std::optional<std::string>("on") : std::nullopt);
  }
  line.heading(kPlainHeading);
}

}  // namespace

void add_flags(CommandLine& line, const std::vector<Option>& table) {
  std::vector<Option> rows = table;
  std::erase_if(rows, [](const Option& row) { return row.name == "model"; });
  add_rows(line, rows, [](const Option& row, const std::string& text) { return row.set(text); });
}

void add_flags_as_assignments(CommandLine& line, const std::vector<Option>& table,
                              std::vector<std::string>& assignments) {
  add_rows(line, table, [&assignments](const Option& row, const std::string& text) {
    assignments.push_back(fmt::format("{}={}", row.name, text));
    return Status();
  });
}

}  // namespace varve
