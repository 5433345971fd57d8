#pragma once

#include <array>
#include <atomic>
#include <string>
#include <string_view>

namespace varve::wire {

// A few words in shared memory, which another process may read while they are being replaced.
template <size_t kBytes>
class SharedText {
 public:
  void store(std::string_view text) {
    text = text.substr(0, kBytes - 1);
    for (size_t i = 0; i < text.size(); ++i) letters_[i].store(text[i], std::memory_order_relaxed);
    letters_[text.size()].store('\0', std::memory_order_relaxed);
  }

  std::string load() const {
    std::string text;
    for (const std::atomic<char>& stored : letters_) {
      const char letter = stored.load(std::memory_order_relaxed);
      if (letter == '\0') break;
      text += letter;
    }
    return text;
  }

 private:
  std::array<std::atomic<char>, kBytes> letters_;
};

}  // namespace varve::wire
