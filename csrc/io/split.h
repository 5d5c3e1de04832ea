// Finds the words or cells of a text, row by row. Rows that hold nothing are left out.
// `Sink` has word(begin, end) and end_row(). Lines end with LF, CR or both.
#pragma once

#include <cstddef>
#include <string_view>

namespace fitmesh::text {

inline bool ends_line(char c) { return c == '\n' || c == '\r'; }
inline bool is_space(char c) { return static_cast<unsigned char>(c) <= ' '; }

// Where the next line starts, if the backslash at `at` is the last thing on its line; otherwise `at`.
inline size_t past_continuation(std::string_view text, size_t at) {
  size_t next = at + 1;
  while (next < text.size() && is_space(text[next]) && !ends_line(text[next])) ++next;
  if (next == text.size() || !ends_line(text[next])) return at;
  return next + (text.compare(next, 2, "\r\n") == 0 ? 2 : 1);
}

// Words between white space. With `statements`, as in OBJ, # starts a comment and a backslash continues a line.
template <class Sink>
void split_words(std::string_view text, size_t at, bool statements, Sink& sink) {
  const auto continues = [&](size_t i) { return statements && text[i] == '\\' && past_continuation(text, i) != i; };
  // In 1.#QNAN it does not, or that would be read as 1.
  const auto comments = [&](size_t i) { return statements && text[i] == '#' && (i == 0 || text[i - 1] != '.'); };
  bool in_row = false;
  while (at < text.size()) {
    if (is_space(text[at])) {
      if (in_row && ends_line(text[at])) sink.end_row(), in_row = false;
      ++at;
    } else if (comments(at)) {
      while (at < text.size() && !ends_line(text[at])) ++at;
    } else if (continues(at)) {
      at = past_continuation(text, at);
    } else {
      const size_t begin = at;
      while (at < text.size() && !is_space(text[at]) && !comments(at) && !continues(at)) ++at;
      sink.word(begin, at);
      in_row = true;
    }
  }
  if (in_row) sink.end_row();
}

// The quote that closes the one at `open`, or `open`. A doubled quote stands for itself. On a later line, a quote
// closes only if it also ends a cell, so that a stray one swallows no rows.
inline size_t closing_quote(std::string_view text, size_t open, char separator) {
  bool later_line = false;
  for (size_t at = open + 1; at < text.size(); ++at) {
    later_line |= ends_line(text[at]);
    if (text[at] != '"') continue;
    const char next = at + 1 < text.size() ? text[at + 1] : '\n';
    if (next != '"') return !later_line || next == separator || ends_line(next) ? at : open;
    ++at;
  }
  return open;
}

// Cells between separators, without their quotes and the space around them. A cell may be empty.
template <class Sink>
void split_cells(std::string_view text, size_t at, char separator, Sink& sink) {
  const auto in_cell = [&](size_t i) { return i < text.size() && text[i] != separator && !ends_line(text[i]); };
  for (; at < text.size(); ++at) {
    size_t first = at;
    while (first < text.size() && !ends_line(text[first]) &&
           (is_space(text[first]) || text[first] == separator || text[first] == '"'))
      ++first;
    if (first == text.size() || ends_line(text[first])) {
      at = first;
      continue;
    }
    for (;; ++at) {
      while (in_cell(at) && is_space(text[at])) ++at;
      size_t begin = at;
      const size_t close = in_cell(at) && text[at] == '"' ? closing_quote(text, at, separator) : at;
      at = close;
      while (in_cell(at)) ++at;
      size_t end = at;
      while (end > begin && is_space(text[end - 1])) --end;
      if (close != begin && close + 1 == end) ++begin, --end;
      while (begin < end && is_space(text[begin])) ++begin;
      while (end > begin && is_space(text[end - 1])) --end;
      sink.word(begin, end);
      if (at == text.size() || text[at] != separator) break;
    }
    sink.end_row();
  }
}

}  // namespace fitmesh::text
