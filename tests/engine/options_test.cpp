#include <set>

#include "engine/protocol/option_flags.h"
#include "tests/support/results.h"

namespace varve {
namespace {

TEST(Options, NamesAreUniqueAndEveryDefaultCanBeTypedBackIn) {
  Options options;
  std::set<std::string_view> names;
  for (const Option& row : option_table(options)) {
    EXPECT_TRUE(names.insert(row.name).second) << row.name;
    const std::string shown = row.value_text();
    if (shown.empty()) continue;
    EXPECT_TRUE(row.set(shown).ok()) << row.name;
    EXPECT_EQ(row.value_text(), shown);
  }
}

TEST(Options, BadSettingsNameTheirCause) {
  const std::vector<std::pair<const char*, const char*>> cases = {
      {"max-contxt=5", "did you mean max-context?"},
      {"port=70000", "port: 70000 is not between 0 and 65535"},
      {"port=80x", "'80x' is not a whole number"},
      {"port=8.000", "'8.000' is not a whole number"},
      {"port=8k", "'8k' is not a whole number"},
      {"max-context=8g", "a size such as 128k"},
      {"max-context=k", "a size such as 128k"},
      {"max-context=4m", "4194304 is not between"},
      {"vram-limit-mib=128k", "a size such as 512m or 8g"},
      {"vram-limit-mib=-1g", "a size such as 512m or 8g"},
      {"vram-limit-mib=99999999999999999999g", "a size such as 512m or 8g"},
      {"watchdog_s=nan", "'nan' is not a number"},
      {"device=tpu", "'tpu' is not"},
      {"graphs=maybe", "neither on nor off"},
      {"port", "not KEY=VALUE"}};
  for (const auto& [setting, cause] : cases) {
    Options options;
    EXPECT_TRUE(fails_with(set_option(options, setting), ErrorCode::invalid_input, cause));
  }
}

TEST(Options, FlagsComeFromTheTable) {
  Options options;
  options.engine.graphs = false;
  CommandLine line("test", "");
  add_flags(line, option_table(options));
  EXPECT_EQ(line.parse({"--port=81", "--graphs", "--conversation-cache-mib", "0"}), std::nullopt);
  EXPECT_EQ(options.server.port, 81);
  EXPECT_TRUE(options.engine.graphs);
  EXPECT_EQ(options.engine.conversation_cache_mib, 0);
  EXPECT_EQ(line.parse({"--prot", "81"}), kExitBadInput);
}

}  // namespace
}  // namespace varve
