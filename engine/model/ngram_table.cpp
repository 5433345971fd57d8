#include "engine/model/ngram_table.h"

namespace varve {

void NgramTable::append_rows(std::span<const int32_t> tokens, std::vector<ops::Row>& rows) const {
  const size_t heads_per_length = heads.size() / (multipliers.size() - 1);
  uint64_t hash = static_cast<uint64_t>(tokens.back()) * multipliers[0];
  bool ended = false;
  for (size_t back = 1; back < multipliers.size(); ++back) {
    ended = ended || back >= tokens.size() || tokens[tokens.size() - 1 - back] == end_token;
    const int32_t token = ended ? end_token : tokens[tokens.size() - 1 - back];
    hash ^= static_cast<uint64_t>(token) * multipliers[back];
    for (const Head& head :
         std::span(heads).subspan((back - 1) * heads_per_length, heads_per_length)) {
      rows.push_back({.token = head.first_row + static_cast<int32_t>(hash % head.rows)});
    }
  }
}

}  // namespace varve
