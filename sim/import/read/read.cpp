#include "sim/import/read/read.h"

#include "sim/import/read/logs.h"
#include "sim/import/read/text.h"
#include "sim/import/read/traces.h"

namespace varve::importer {

Result<Evidence> read_evidence(std::span<const Input> inputs) {
  Evidence evidence;
  LogReader logs(evidence);
  std::optional<bool> are_traces;
  const auto read = [&](const Input& input) -> Status {
    VARVE_ASSIGN(const std::string text, plain_text(input.bytes));
    fill_in(are_traces, std::optional(is_trace(text)));
    if (is_trace(text) != are_traces) {
      return Error{ErrorCode::invalid_input, "traces and logs do not go into one scenario"};
    }
    return *are_traces ? read_trace(input.name, text, evidence) : logs.read(input.name, text);
  };
  for (const Input& input : inputs) {
    if (const Status status = read(input); !status.ok()) return status.error().within(input.name);
  }
  if (are_traces == false) logs.finish();
  if (!evidence.entries.empty()) return evidence;

  std::string message =
      "found no request and no failure; varve reads its own log, those of Strata, llama.cpp and "
      "Ollama, bug reports that quote them, "
      "and the traces of kv-cache-tester and Mooncake";
  if (!evidence.unparsed.empty()) {
    const UnparsedLine& first = evidence.unparsed.front();
    message += fmt::format("\n{}:{}: not understood: {}", first.file, first.number, first.text);
  }
  return Error{ErrorCode::invalid_input, message};
}

}  // namespace varve::importer
