#include <gtest/gtest.h>
#include <malloc.h>
#include <sys/resource.h>

#include <optional>

#include "server/api/json.h"

namespace varve::api {
namespace {

TEST(JsonDestroy, FreesAllOfAValueOfAnyShape) {
  const auto bytes_in_use = [] { return mallinfo2().uordblks; };
  const size_t before = bytes_in_use();
  {
    Json deep;
    for (int level = 0; level < 30'000; ++level) {
      Json outer = {
          {"before", {1, {"a text that is not short", 2}}}, {"inner", nullptr}, {"after", {{}}}};
      outer["inner"].push_back(std::move(deep));
      deep = std::move(outer);
    }
  }
  EXPECT_LT(bytes_in_use(), before + 100'000);
}

TEST(Json, VerbatimTextIsWrittenAsItIs) {
  Json list = verbatim("[]");
  append_items(list, verbatim("[]"));
  append_item(list, {{"a", "\xFF"}});
  append_items(list, verbatim("[1.10, 2]"));
  EXPECT_EQ(to_text({{"k\n", Json::array({0, list})}, {"z", {{"y", true}}}}),
            "{\"k\\n\":[0,[{\"a\":\"\uFFFD\"},1.10, 2]],\"z\":{\"y\":true}}");
}

TEST(JsonDestroy, NeedsNoMemory) {
  const auto destroy_without_memory = [] {
    std::optional<Json> wide = Json(size_t{3'000'000}, Json());
    const rlimit none{};
    setrlimit(RLIMIT_AS, &none);
    wide.reset();
    _exit(0);
  };
  EXPECT_EXIT(destroy_without_memory(), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace varve::api
