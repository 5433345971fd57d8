#include "sim/replay/symbols.h"

#include <elf.h>

#include <boost/algorithm/hex.hpp>
#include <boost/core/demangle.hpp>
#include <charconv>
#include <cstring>
#include <optional>

namespace varve::replay {
namespace {

template <class T>
T read_at(std::string_view bytes, uint64_t offset) {
  T value{};
  if (offset <= bytes.size() && sizeof value <= bytes.size() - offset) {
    std::memcpy(&value, bytes.data() + offset, sizeof value);
  }
  return value;
}

std::optional<std::string> function_at(std::string_view program, uint64_t address) {
  const auto header = read_at<Elf64_Ehdr>(program, 0);
  const auto section = [&](uint64_t index) {
    return read_at<Elf64_Shdr>(program, header.e_shoff + index * sizeof(Elf64_Shdr));
  };
  for (uint64_t index = 0; index < header.e_shnum; ++index) {
    const Elf64_Shdr table = section(index);
    if (table.sh_type != SHT_SYMTAB || table.sh_size > program.size()) continue;
    for (uint64_t offset = 0; offset < table.sh_size; offset += sizeof(Elf64_Sym)) {
      const auto symbol = read_at<Elf64_Sym>(program, table.sh_offset + offset);
      // A return address follows its call, which may be the function's last instruction.
      const bool covers = address > symbol.st_value && address - symbol.st_value <= symbol.st_size;
      const uint64_t name = section(table.sh_link).sh_offset + symbol.st_name;
      if (!covers || ELF64_ST_TYPE(symbol.st_info) != STT_FUNC || name >= program.size()) continue;
      const std::string mangled(program.substr(name, program.find('\0', name) - name));
      return boost::core::demangle(mangled.c_str());
    }
  }
  return std::nullopt;
}

std::string name_frame(std::string_view frame, std::string_view program) {
  constexpr std::string_view kOffset = "(+0x";
  constexpr size_t kLongestName = 100;
  const size_t start = frame.find(kOffset);
  uint64_t address = 0;
  if (start != std::string_view::npos && frame.find(".so") == std::string_view::npos) {
    std::from_chars(frame.begin() + start + kOffset.size(), frame.end(), address, 16);
  }
  const std::optional<std::string> name =
      address > 0 ? function_at(program, address) : std::nullopt;
  return name ? name->substr(0, kLongestName) : std::string(frame);
}

}  // namespace

bool has_build_id(std::string_view program, std::string_view build_id) {
  // Linkers put the note in the first page.
  const std::string head = boost::algorithm::hex_lower(std::string(program.substr(0, 4096)));
  return !build_id.empty() && head.find(build_id) != std::string::npos;
}

std::string name_frames(std::string_view stack, std::string_view program) {
  std::string named;
  while (!stack.empty()) {
    const std::string_view word = stack.substr(0, stack.find(' '));
    stack.remove_prefix(std::min(word.size() + 1, stack.size()));
    named += name_frame(word, program) + (stack.empty() ? "" : " ");
  }
  return named;
}

}  // namespace varve::replay
