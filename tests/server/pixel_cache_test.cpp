#include "server/pictures/pixel_cache.h"

#include "tests/support/results.h"

namespace varve::pictures {
namespace {

TEST(PixelCache, KeepsWhatRequestsHoldAndRefusesPastItsLimit) {
  PixelCache cache({.kept_bytes = 20, .most_bytes = 30});
  const auto add = [&](uint64_t hash) {
    return cache.add("", {.hash_low = hash}, std::vector<uint8_t>(10));
  };
  const auto has = [&](uint64_t hash) { return cache.find("", {.hash_low = hash}) != nullptr; };
  std::vector held{must(add(1))};
  must(add(2));
  held.push_back(must(add(3)));
  EXPECT_TRUE(has(1) && !has(2) && has(3));
  EXPECT_EQ(cache.find("another owner", {.hash_low = 1}), nullptr);
  held.push_back(must(add(4)));
  EXPECT_TRUE(fails_with(add(5), ErrorCode::overloaded, "overloaded"));
  EXPECT_EQ(must(add(4)), held.back());
  held.clear();
  must(add(5));
  EXPECT_TRUE(!has(1) && !has(3) && has(4));
}

}  // namespace
}  // namespace varve::pictures
