#include "engine/protocol/options.h"
#include "server/command/commands.h"

namespace varve {

int options_command(const Arguments& arguments) {
  CommandLine line("options", "Prints the reference page of the options, in Markdown.");
  if (const std::optional<int> status = line.parse(arguments)) return *status;
  fmt::print(R"(# Options

Each option of `varve serve` is a flag (`--max-context 8192`), an assignment
(`--set max-context=8192`) and a key of the [config file](serving.md#config-file)
(`"max_context": 8192`). A count of tokens may be written as `128k` or `1m`, and
MiB as `512m` or `1.5g`; all are powers of 1,024. This page is the output of `varve options`.

{})",
             options_reference());
  return kExitOk;
}

}  // namespace varve
