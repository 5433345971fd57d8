#pragma once

#include <functional>
#include <string>
#include <vector>

#include "engine/seam/runtime.h"
#include "tests/support/results.h"

// What engine/runtime/*.h promise. Every test runs on every runtime, real and simulated.
namespace varve {

// For what must happen. Long, since the machine may be busy.
inline constexpr Duration kPatience = 30s;
// For what must not.
inline constexpr Duration kGlance = 20ms;
inline constexpr const char* kLoopback = "127.0.0.1";

enum class RuntimeKind { threads, asio, simulated_threads, simulated_coroutines };

class EveryRuntime : public testing::TestWithParam<RuntimeKind> {
 protected:
  // On a simulated runtime, once for each of several seeds. `folder` is empty each time.
  void run(const std::function<void(Runtime&)>& body);
  bool takes_turns() const {
    return GetParam() == RuntimeKind::asio || GetParam() == RuntimeKind::simulated_coroutines;
  }

  std::string folder;
};

inline Wait patiently(Runtime& runtime) { return runtime.within(kPatience, "what must happen"); }
inline Wait briefly(Runtime& runtime) { return runtime.within(kGlance, "a glance"); }

void send(Runtime& runtime, ByteStream& stream, std::string_view text);
std::string receive(Runtime& runtime, ByteStream& stream, size_t count);
// Of reading one byte.
Status try_to_read(ByteStream& stream, Wait wait);

// This program as a child: its arguments are "child", a role, and the role's own.
int run_child(Runtime& runtime, const std::vector<std::string>& arguments);

}  // namespace varve
