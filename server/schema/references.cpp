#include "server/schema/references.h"

#include <charconv>

namespace varve::schema {
namespace {

std::string without_percent_escapes(std::string_view text) {
  std::string plain;
  for (size_t at = 0; at < text.size(); ++at) {
    auto byte = static_cast<uint8_t>(text[at]);
    const char* digits = text.data() + at + 1;
    if (uint8_t meant = 0; byte == '%' && at + 2 < text.size() &&
                           std::from_chars(digits, digits + 2, meant, 16).ptr == digits + 2) {
      byte = meant;
      at += 2;
    }
    plain += static_cast<char>(byte);
  }
  return plain;
}

}  // namespace

References::References(const Value& root, Budget& budget) : root_(root), budget_(budget) {
  note_names(root, root);
}

void References::note_names(const Value& value, const Value& resource) {
  const Value* nearest = &resource;
  for (const Value& member : value.items) {
    if (!member.is(kString)) continue;
    std::string_view name = member.text;
    if ((member.key != "$id" && member.key != "id") || name.starts_with('#')) continue;
    if (name.ends_with('#')) name.remove_suffix(1);
    resources_.emplace(name, &value);
    nearest = &value;
  }
  for (const Value& member : value.items) {
    const std::string_view name = member.text;
    if (member.key == "$anchor") anchors_[nearest].emplace(name, &value);
    if ((member.key == "$id" || member.key == "id") && name.starts_with('#')) {
      anchors_[nearest].emplace(name.substr(1), &value);
    }
    if (member.key == "$ref") enclosing_.emplace(&member, nearest);
    note_names(member, *nearest);
  }
}

const Value* References::resolve(const Value& reference) {
  const std::string_view text = reference.text;
  const size_t hash = std::min(text.find('#'), text.size());
  const std::string fragment =
      without_percent_escapes(text.substr(std::min(hash + 1, text.size())));
  const Value* base = hash == 0 ? enclosing_.at(&reference) : named(text.substr(0, hash));
  if (base == nullptr) return nullptr;
  if (!fragment.empty() && fragment[0] != '/') {
    const Members& anchors = anchors_[base];
    const auto anchor = anchors.find(fragment);
    return anchor == anchors.end() ? nullptr : anchor->second;
  }
  // Many schemas give each part an `id`, and still point from the root.
  const Value* target = follow(base, fragment);
  return target != nullptr || hash > 0 ? target : follow(&root_, fragment);
}

// An address may be relative, and so may an `$id`.
const Value* References::named(std::string_view address) {
  if (const auto exact = resources_.find(address); exact != resources_.end()) return exact->second;
  const auto is_end_of = [](std::string_view end, std::string_view whole) {
    return !end.empty() && whole.size() > end.size() && whole.ends_with(end) &&
           (end[0] == '/' || whole[whole.size() - end.size() - 1] == '/');
  };
  for (const auto& [name, resource] : resources_) {
    if (!budget_.work(1 + address.size() / 64)) break;
    if (is_end_of(address, name) || is_end_of(name, address)) return resource;
  }
  return nullptr;
}

const Value* References::follow(const Value* from, std::string_view pointer) {
  for (size_t at = 0; at < pointer.size() && from != nullptr;) {
    std::string key;
    for (++at; at < pointer.size() && pointer[at] != '/'; ++at) {
      const bool is_escape = pointer[at] == '~' && at + 1 < pointer.size();
      key += !is_escape ? pointer[at] : pointer[++at] == '1' ? '/' : '~';
    }
    from = child(*from, key);
  }
  return from;
}

const Value* References::child(const Value& parent, const std::string& key) {
  if (parent.is(kArray)) {
    size_t index = SIZE_MAX;
    std::from_chars(key.data(), key.data() + key.size(), index);
    return index < parent.items.size() ? &parent.items[index] : nullptr;
  }
  const auto [members, is_new] = members_.try_emplace(&parent);
  if (is_new) {
    for (const Value& member : parent.items) members->second.emplace(member.key, &member);
  }
  const auto found = members->second.find(key);
  return found == members->second.end() ? nullptr : found->second;
}

}  // namespace varve::schema
