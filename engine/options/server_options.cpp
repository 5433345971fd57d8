#include "engine/options/options.h"

namespace varve {

std::vector<Option> option_table(ServerOptions& options) {
  return {
      {"host", Option::Text{&options.host, "ADDRESS"}, "The address to listen on."},
      {"port", Option::Integer{&options.port, 0, 65535}, "The port; 0 picks a free one."},
      {"state-dir", Option::Text{&options.state_dir, "DIR"},
       "Where models and other state are kept. The default is $XDG_STATE_HOME/varve, or "
       "~/.local/state/varve."},
      {"chat-format",
       Option::Choice{&options.chat_format,
                      {"auto", "chatml", "qwen3", "qwen3.5", "flash-next", "llama3"}},
       "How a conversation is written for the model. auto goes by the template in its file."},
      {"watchdog-s", Option::Number{&options.watchdog_s, 0.01, 86400},
       "How long an engine with work may complete nothing before it is restarted."},
  };
}

}  // namespace varve
