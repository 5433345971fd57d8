#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/seam/status.h"

namespace varve {

inline constexpr int kExitOk = 0;
inline constexpr int kExitCheckFailed = 1;
inline constexpr int kExitBadInput = 2;

using Arguments = std::vector<std::string>;

inline constexpr std::string_view kPlainHeading = "Options";

// One subcommand's parser. It keeps CLI11, which is slow to compile, in one translation unit.
// `names` is "--seed" or "-o,--output"; without dashes it is a positional argument.
class CommandLine {
 public:
  enum class Presence { optional, required };
  using Handler = std::function<Status(const std::string&)>;

  CommandLine(const std::string& command, const std::string& description);
  ~CommandLine();

  // In --help, the options that are added from now on stand under this heading.
  void heading(std::string_view text);

  void flag(const std::string& names, bool& target, const std::string& help);
  void value(const std::string& names, std::string& target, const std::string& help,
             Presence presence = Presence::optional);
  void value(const std::string& names, int64_t& target, const std::string& help);
  // Repeatable.
  void values(const std::string& names, std::vector<std::string>& target, const std::string& help,
              Presence presence = Presence::optional);
  // Calls `handler` with each value given. With `bare_value`, the option may stand alone.
  void custom(const std::string& names, const std::string& value_name, const std::string& help,
              Handler handler, const std::optional<std::string>& bare_value = std::nullopt);

  // If an argument is not understood, `check` sees them all, and its error takes the place of the
  // usual message.
  void explain_unknown(Status (*check)(const Arguments&));

  // The exit status, if the command should end here: help or a usage error has been printed.
  std::optional<int> parse(const Arguments& arguments);

 private:
  struct Parser;
  std::unique_ptr<Parser> parser_;
};

// For text on standard output: the terminal's columns, within what is easy to read.
size_t text_width();

int exit_status_for(const Error& error);
// Prints "varve: message" on standard error, and returns the exit status that the error calls for.
int report_failure(const Error& error);

}  // namespace varve
