#include "sim/import/read/prose.h"

#include <algorithm>
#include <array>
#include <boost/algorithm/string/case_conv.hpp>

#include "sim/import/read/symptoms.h"

namespace varve::importer {
namespace {

// A flag and perhaps its value. The quotes and commas allow for the array in a config file.
constexpr std::string_view kFlag =
    R"re((--[a-z][a-z0-9-]{1,40})(?:(?:=|"?,?\s{1,40}"?)(?!--)([^\s`",)|\]]{1,300}))?)re";
constexpr std::string_view kRunOfFlags =
    R"re((?<![\w-])(?:--[a-z][a-z0-9-]{1,40}+(?:(?:=|"?,?\s{1,40}+"?)(?!--)[^\s`",)|\]]{1,300}+)?)re"
    R"re([\s",\\^]{0,40}+)++)re";
constexpr std::string_view kPack =
    R"((?i)(?<![a-z0-9])(Q2_0|IQ2_XS|IQ3_XXS|IQ3_S|UD-Q4_K_XL)(?![a-z0-9]))";
constexpr std::string_view kGpu =
    R"(\b((?:[RG]TX|RX) ?(?:PRO )?A?\d{3,4}(?: (?:Ti|SUPER|Super|XTX|XT|GRE|Ada|Blackwell))*|[AH][12]00)\b)"
    R"((?:[ ,(]{1,3}(\d{1,3}) ?Gi?B\b)?)";
constexpr std::string_view kRam =
    R"(\b(\d{1,4}) ?Gi?B (?:of )?(?:system )?(?:DDR\d|RAM\b(?! (?:available|free))))"
    R"(|\bRAM[ :|]{1,5}(\d{1,4}) ?Gi?B)";

constexpr auto kNumberWords = std::to_array<std::string_view>(
    {"one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"});

std::vector<std::string> flags_in(Patterns& patterns, std::string_view text) {
  std::vector<std::string> words;
  for (const Match& flag : patterns.find_all(kFlag, text)) {
    words.emplace_back(flag.text(1));
    if (!flag.text(2).empty()) words.emplace_back(flag.text(2));
  }
  return words;
}

std::vector<std::string> longest_run_of_flags(Patterns& patterns, std::string_view text) {
  std::vector<std::string> longest;
  for (const Match& run : patterns.find_all(kRunOfFlags, text)) {
    std::vector<std::string> words = flags_in(patterns, run.text(0));
    if (words.size() > longest.size()) longest = std::move(words);
  }
  return longest;
}

void add_flag(Setup& setup, const std::string& name, const std::string& value) {
  if (std::ranges::count(setup.flags, name) == 0)
    setup.flags.insert(setup.flags.end(), {name, value});
}

void read_pack(Patterns& patterns, std::string_view text, Setup& setup) {
  const auto pack = patterns.find(kPack, text);
  if (pack && setup.pack.empty()) setup.pack = boost::to_upper_copy(std::string(pack->text(1)));
}

void read_machine(Patterns& patterns, std::string_view prose, Setup& setup) {
  for (const Match& gpu : patterns.find_all(kGpu, prose)) {
    if (setup.gpu.empty()) setup.gpu = gpu.text(1);
    if (setup.gpu.find(gpu.text(1)) != std::string::npos) fill_in(setup.vram_gb, gpu.count(2));
  }
  if (const auto ram = patterns.find(kRam, prose)) setup.ram_gb = ram->count(ram->count(1) ? 1 : 2);
  const auto system = patterns.find(R"(\b(?:(Windows)|Linux|Ubuntu|Debian|Fedora|WSL2?)\b)", prose);
  if (system && setup.system.empty()) setup.system = system->text(1).empty() ? "linux" : "windows";
}

int64_t how_many(const Match& item) {
  const auto* word =
      std::ranges::find(kNumberWords, boost::to_lower_copy(std::string(item.text(1))));
  return word != kNumberWords.end() ? word - kNumberWords.begin() + 1 : item.count(1).value_or(1);
}

}  // namespace

void read_command_line(Patterns& patterns, std::string_view line, Setup& setup) {
  setup.flags = flags_in(patterns, line);
  setup.pack.clear();
  read_pack(patterns, line, setup);
  setup.system = patterns.find(R"(\.exe\b)", line) ? "windows" : "linux";
}

void read_setup(Patterns& patterns, std::string_view prose, Setup& setup) {
  if (setup.flags.empty()) setup.flags = longest_run_of_flags(patterns, prose);
  if (const auto slots = patterns.find(R"("parallel": ?<n>)", prose)) {
    add_flag(setup, "--parallel", std::to_string(*slots->count(1)));
  }
  if (const auto context = patterns.find(R"(\b(\d{1,3})K context\b)", prose)) {
    add_flag(setup, "--max-context", std::to_string(*context->count(1) * 1024));
  }
  read_pack(patterns, prose, setup);
  read_machine(patterns, prose, setup);
}

std::vector<Entry> read_listed_requests(Patterns& patterns, std::string_view prose) {
  constexpr std::string_view kItem =
      R"((?im)^[ >]{0,8}(?:\d{1,2}[.)]|[-*]) +(\d{1,2}|[a-z]{1,5}) (?:[a-z]+ ){0,3}<n>(K?)-token (?:chat )?requests?\b)"
      R"(.{0,40}?\b(?:(rejected|refused)|processed normally|succeeded|completed|worked)\b)";
  std::vector<Entry> entries;
  for (const Match& item : patterns.find_all(kItem, prose)) {
    Request request{.outcome = item.text(4).empty() ? Outcome::completed : Outcome::rejected};
    if (item.text(3).empty()) {
      request.prompt_tokens = item.tokens(2);
    } else {
      request.about_prompt_tokens = std::min(*item.count(2) * 1000, kMaxTokens);
    }
    entries.insert(entries.end(), how_many(item), {.request = request});
  }
  return entries;
}

std::optional<Failure> read_told_failure(Patterns& patterns, std::string_view prose) {
  if (const auto code = patterns.find(
          R"(\bexit(?:s|ed)? (?:with )?(?:exit )?(?:code )?(-?[1-9]\d{0,11})\b)", prose)) {
    return failure_from(patterns, "", code->count(1));
  }
  if (patterns.find(R"((?i)\b(exit(s|ed) silently|silently exit|process (died|is (just )?gone)))",
                    prose)) {
    return Failure{};
  }
  return std::nullopt;
}

}  // namespace varve::importer
