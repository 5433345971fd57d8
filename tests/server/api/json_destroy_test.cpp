#include <gtest/gtest.h>
#include <malloc.h>
#include <sys/resource.h>

#include <nlohmann/json.hpp>
#include <optional>

namespace varve::api {
namespace {

using Ordered = nlohmann::ordered_json;

TEST(JsonDestroy, FreesAllOfAValueOfAnyShape) {
  const auto bytes_in_use = [] { return mallinfo2().uordblks; };
  const size_t before = bytes_in_use();
  {
    Ordered deep;
    for (int level = 0; level < 30'000; ++level) {
      Ordered outer = {
          {"before", {1, {"a text that is not short", 2}}}, {"inner", nullptr}, {"after", {{}}}};
      outer["inner"].push_back(std::move(deep));
      deep = std::move(outer);
    }
  }
  EXPECT_LT(bytes_in_use(), before + 100'000);
}

TEST(JsonDestroy, NeedsNoMemory) {
  const auto destroy_without_memory = [] {
    std::optional<Ordered> wide = Ordered(size_t{3'000'000}, Ordered());
    const rlimit none{};
    setrlimit(RLIMIT_AS, &none);
    wide.reset();
    _exit(0);
  };
  EXPECT_EXIT(destroy_without_memory(), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace varve::api
