// Numbers from and to text, whatever the locale. Everyday numbers take an exact shortcut;
// the others go to CPython's own conversions, so the GIL must be held.
#pragma once

#include <Python.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <limits>
#include <new>
#include <string>
#include <string_view>

namespace fitmesh::text {

// How a word is spelled. words.py has the same values.
enum Spelling : uint8_t { kText, kEmpty, kPlain, kPoint, kComma };

// Powers of ten up to here, and whole numbers up to 2^53, are exact doubles, so one product or quotient of them is
// rounded correctly.
constexpr int kMostExactPower = 22;
constexpr uint64_t kMostExactWhole = uint64_t{1} << 53;
constexpr double kPowers[] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,  1e8,  1e9,  1e10, 1e11,
                              1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};
constexpr std::string_view kTypesetMinus = "\xE2\x88\x92";

inline bool is_digit(char c) { return c >= '0' && c <= '9'; }

// An unsigned "nan" or "inf", also as Microsoft's C library writes them.
inline bool names_no_number(std::string_view word) {
  if (word.size() > 12) return false;
  std::string lower(word);
  for (char& c : lower) c = c >= 'A' && c <= 'Z' ? c + ('a' - 'A') : c;
  for (const char* start : {"nan(", "1.#in", "1.#qnan", "1.#snan"})
    if (lower.rfind(start, 0) == 0) return true;
  return lower == "nan" || lower == "inf" || lower == "infinity";
}

// Sets `value` to the word's number, or to NaN if it has none that is finite. The decimal mark is a point or a comma.
inline Spelling read_number(std::string_view word, double& value) {
  value = std::numeric_limits<double>::quiet_NaN();
  if (word.empty()) return kEmpty;
  const bool typeset = word[0] == kTypesetMinus[0] && word.substr(0, 3) == kTypesetMinus;
  const bool negative = typeset || word[0] == '-';
  word.remove_prefix(typeset ? 3 : negative || word[0] == '+');

  size_t at = 0;
  uint64_t whole = 0;
  const auto digits = [&] {
    const size_t begin = at;
    for (; at < word.size() && is_digit(word[at]); ++at)
      if (whole <= kMostExactWhole) whole = whole * 10 + (word[at] - '0');
    return static_cast<int64_t>(at - begin);
  };
  Spelling spelling = kPlain;
  int64_t before = digits(), after = 0, exponent = 0;
  if (at < word.size() && (word[at] == '.' || word[at] == ',')) {
    spelling = word[at++] == '.' ? kPoint : kComma;
    after = digits();
  }
  if (before + after > 0 && at + 1 < word.size() && (word[at] == 'e' || word[at] == 'E')) {
    const int sign = word[++at] == '-' ? -1 : 1;
    at += word[at] == '-' || word[at] == '+';
    if (at == word.size()) return kText;
    for (; at < word.size() && is_digit(word[at]); ++at)
      if (exponent < (int64_t{1} << 40)) exponent = exponent * 10 + (word[at] - '0');
    exponent *= sign;
  }
  if (before + after == 0 || at < word.size()) return names_no_number(word) ? kPlain : kText;
  if (spelling == kComma && after == 0) return kText;

  exponent -= after;
  if (whole <= kMostExactWhole && std::abs(exponent) <= kMostExactPower) {
    value = exponent < 0 ? whole / kPowers[-exponent] : whole * kPowers[exponent];
  } else {
    std::string copy(word);
    std::replace(copy.begin(), copy.end(), ',', '.');
    value = PyOS_string_to_double(copy.c_str(), nullptr, nullptr);
  }
  if (negative) value = -value;
  return spelling;
}

// Appends `value` rounded to `decimals` places, without trailing zeros.
inline void write_number(double value, int decimals, char mark, std::string& out) {
  const double scaled = decimals >= 0 && decimals <= kMostExactPower ? std::abs(value) * kPowers[decimals] : HUGE_VAL;
  if (!(scaled < kMostExactWhole)) {
    char* shortest = PyOS_double_to_string(value, 'r', 0, 0, nullptr);
    if (!shortest) throw std::bad_alloc();
    for (const char* c = shortest; *c; ++c) out += *c == '.' ? mark : *c;
    PyMem_Free(shortest);
    return;
  }
  uint64_t whole = static_cast<uint64_t>(scaled + 0.5);
  if (value < 0 && whole > 0) out += '-';
  for (; decimals > 0 && whole % 10 == 0; --decimals) whole /= 10;
  char digits[24];
  const int count = static_cast<int>(std::to_chars(digits, digits + sizeof digits, whole).ptr - digits);
  const int before = std::max(count - decimals, 0);
  if (before == 0) out += '0';
  out.append(digits, before);
  if (decimals == 0) return;
  out += mark;
  out.append(decimals - (count - before), '0');
  out.append(digits + before, count - before);
}

}  // namespace fitmesh::text
