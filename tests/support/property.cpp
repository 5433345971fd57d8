#include "tests/support/property.h"

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <cstdlib>
#include <iostream>
#include <sstream>
#include <stdexcept>
#include <utility>

#include "engine/seam/exceptions.h"

namespace varve {
namespace {

using Row = std::vector<int32_t>;
using Table = std::vector<Row>;

constexpr int32_t kMostCases = 5000;

bool is_shrinking = false;

// RapidCheck takes its settings from the environment, once, for all of a program's properties.
bool set_default_parameters() {
  const char* given = std::getenv("RC_PARAMS");
  const std::string all =
      fmt::format("seed=1 max_success={} {}", kMostCases, given != nullptr ? given : "");
  return setenv("RC_PARAMS", all.c_str(), /*overwrite=*/1) == 0;
}

rc::Seq<Row> smaller_rows(const Row& row) {
  return rc::shrink::eachElement(row, [](int32_t value) { return rc::shrink::towards(value, 0); });
}

rc::Seq<Table> smaller_tables(const Table& table) {
  return rc::seq::concat(rc::shrink::removeChunks(table),
                         rc::shrink::eachElement(table, &smaller_rows));
}

}  // namespace

void check_property(int32_t cases, const std::function<void()>& property) {
  static const bool kIsSet = set_default_parameters();
  ASSERT_TRUE(kIsSet);
  ASSERT_LE(cases, kMostCases);
  throw_on_broken_invariants();

  int32_t passed = 0;
  is_shrinking = false;
  const auto run_case = [&] {
    // The number of cases cannot be set for one property, so those past it are left empty.
    if (passed >= cases && !is_shrinking) return;
    try {
      property();
      ++passed;
    } catch (...) {
      is_shrinking = true;
      throw;
    }
  };
  std::ostringstream report;
  std::streambuf* const terminal = std::cerr.rdbuf(report.rdbuf());
  const bool holds =
      rc::check(testing::UnitTest::GetInstance()->current_test_info()->name(), run_case);
  std::cerr.rdbuf(terminal);
  if (!holds) ADD_FAILURE() << report.str();
}

void require(bool condition, std::string_view otherwise) {
  if (!condition) throw std::runtime_error(std::string(otherwise));
}

void note(const std::function<std::string()>& line) {
  if (is_shrinking) RC_LOG() << line() << '\n';
}

int32_t draw(int32_t low, int32_t high) {
  return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(low, high + 1));
}

// As one generator: one for each number would take longer than the code under test.
Table draw_table(int32_t count, const Row& ends) {
  return *rc::Gen<Table>([count, ends](rc::Random random, int /*size*/) {
    Table table(count, ends);
    for (Row& row : table) {
      for (int32_t& value : row) value = static_cast<int32_t>(random.next() % value);
    }
    return rc::shrinkable::shrinkRecur(std::move(table), &smaller_tables);
  });
}

}  // namespace varve
