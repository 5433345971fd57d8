// A PCRE2 pattern of varve's own, which is known to be valid.
#pragma once

#include <memory>
#include <string_view>
#include <vector>

struct pcre2_real_code_8;

namespace varve {

class Regex {
 public:
  explicit Regex(std::string_view pattern);

  // The groups of the first match, of which 0 is the whole, or none. They point into `text`, and
  // end with the last group that took part.
  std::vector<std::string_view> find(std::string_view text) const;

 private:
  std::shared_ptr<pcre2_real_code_8> code_;
};

}  // namespace varve
