#include "engine/options/options.h"

namespace varve {

std::vector<Option> option_table(EngineOptions& options) {
  constexpr bool kAuto = true;
  using Integer = Option::Integer;
  return {
      {"model", Option::Text{&options.model, "MODEL"}, "A GGUF file, or a name on the hub."},
      {"device", Option::Choice{&options.device, {"auto", "cpu", "cuda", "hip"}},
       "Where the model runs. auto takes a GPU if the machine has one."},
      {"pool-workers", Integer{&options.pool_workers, 1, 256, kAuto},
       "CPU threads that compute. auto is one per physical core."},
      {"max-context", Integer{&options.max_context, 16, 1 << 21, kAuto},
       "The most tokens in a prompt and its answer. auto is the model's trained length, up to "
       "32768."},
      {"prefill", Integer{&options.prefill, 1, 32768, kAuto},
       "The most prompt tokens read in one chunk."},
      {"parallel", Integer{&options.parallel, 1, 16}, "Requests that run at once."},
      {"kv", Option::Choice{&options.kv, {"fp16", "int8", "fp32"}},
       "How keys and values are stored."},
      {"kv-tokens", Integer{&options.kv_tokens, 16, 1 << 25, kAuto},
       "Tokens of KV that the running requests share; never less than one context. auto is a "
       "context for each, as far as memory allows."},
      {"vram-limit-mib", Integer{&options.vram_limit_mib, 1, 1 << 24, kAuto},
       "A cap on all of varve's GPU memory."},
      {"vram-reserve-mib", Integer{&options.vram_reserve_mib, 0, 1 << 24},
       "GPU memory left free for other programs."},
      {"expert-cache", Integer{&options.expert_cache, 0, 1 << 20, !kAuto, kAuto},
       "The most routed experts kept in VRAM. auto is as many as fit."},
      {"expert-profile", Option::Text{&options.expert_profile, "FILE"},
       "Where the ranking of experts is saved for the next start. By default it is in the state "
       "folder."},
      {"pcie-frac", Option::Number{&options.pcie_frac, 0, 1, kAuto},
       "The share of uncached experts that the GPU fetches over PCIe; the CPU computes the rest. "
       "auto measures both at the start. It never changes an answer."},
      {"graphs", Option::Switch{&options.graphs}, "Launch each decode step as one graph."},
      {"device-timeout-s", Option::Number{&options.device_timeout_s, 0.001, 86400},
       "How long a device may complete nothing before the engine reports a stall and exits."},
  };
}

}  // namespace varve
