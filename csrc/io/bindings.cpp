// fitmesh._text: the three loops behind every text format. io/words.py is its only caller, and owns the outputs.
// A span is a word's first byte and the byte after its last.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <stdexcept>

#include "io/numbers.h"
#include "io/split.h"

namespace nb = nanobind;
using namespace nb::literals;
using namespace fitmesh::text;

namespace {

template <class T>
using Column = nb::ndarray<T, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
template <class T>
using Spans = nb::ndarray<T, nb::shape<-1, 2>, nb::c_contig, nb::device::cpu>;

std::string_view view(const nb::bytes& text) { return {text.c_str(), text.size()}; }

std::string_view word_at(std::string_view text, const uint32_t* span) {
  if (span[0] > span[1] || span[1] > text.size()) throw std::out_of_range("a span lies outside the text");
  return text.substr(span[0], span[1] - span[0]);
}

// Stores as much as the arrays hold, and counts everything.
struct Sink {
  uint32_t *spans, *row_ends;
  size_t word_room, row_room, words = 0, rows = 0;

  void word(size_t begin, size_t end) {
    if (words < word_room) {
      spans[2 * words] = static_cast<uint32_t>(begin);
      spans[2 * words + 1] = static_cast<uint32_t>(end);
    }
    ++words;
  }
  void end_row() {
    if (rows < row_room) row_ends[rows] = static_cast<uint32_t>(words);
    ++rows;
  }
};

nb::tuple split(nb::bytes text, size_t begin, char separator, bool statements, Spans<uint32_t> spans,
                Column<uint32_t> row_ends) {
  Sink sink{spans.data(), row_ends.data(), spans.shape(0), row_ends.size()};
  if (separator == ' ') {
    split_words(view(text), begin, statements, sink);
  } else {
    split_cells(view(text), begin, separator, sink);
  }
  return nb::make_tuple(sink.words, sink.rows);
}

// One part of an OBJ corner such as 3//7; empty if it is left out.
std::string_view between_slashes(std::string_view word, int part) {
  size_t begin = 0;
  for (; begin < word.size() && part > 0; ++begin) part -= word[begin] == '/';
  size_t end = begin;
  while (end < word.size() && word[end] != '/') ++end;
  return word.substr(begin, end - begin);
}

void read_numbers(nb::bytes text, Spans<const uint32_t> spans, int part, Column<double> values, Column<uint8_t> spellings) {
  const size_t count = spans.shape(0);
  if (values.size() != count || spellings.size() != count) throw std::invalid_argument("one output a span");
  const std::string_view all = view(text);
  for (size_t i = 0; i < count; ++i) {
    const std::string_view word = word_at(all, spans.data() + 2 * i);
    spellings.data()[i] = read_number(part < 0 ? word : between_slashes(word, part), values.data()[i]);
  }
}

nb::bytes replace(nb::bytes text, Spans<const uint32_t> spans, Column<const double> values,
                  Column<const int16_t> decimals, char mark) {
  const size_t count = spans.shape(0);
  if (values.size() != count || decimals.size() != count) throw std::invalid_argument("one value a span");
  const std::string_view all = view(text);
  std::string out;
  out.reserve(all.size() + 6 * count);
  size_t done = 0;
  for (size_t i = 0; i < count; ++i) {
    const uint32_t* span = spans.data() + 2 * i;
    double old;
    read_number(word_at(all, span), old);
    if (span[0] < done) throw std::invalid_argument("spans must ascend");
    if (old == values.data()[i]) continue;
    out.append(all, done, span[0] - done);
    write_number(values.data()[i], decimals.data()[i], mark, out);
    done = span[1];
  }
  out.append(all, done);
  return nb::bytes(out.data(), out.size());
}

}  // namespace

NB_MODULE(_text, m) {
  m.def("split", &split, "text"_a, "begin"_a, "separator"_a, "statements"_a, "spans"_a.noconvert(),
        "row_ends"_a.noconvert(), "Fills the arrays as far as they reach; returns the counts of words and rows.");
  m.def("read", &read_numbers, "text"_a, "spans"_a.noconvert(), "part"_a, "values"_a.noconvert(), "spellings"_a.noconvert(),
        "The number in each span, or in one of its parts between slashes.");
  m.def("replace", &replace, "text"_a, "spans"_a.noconvert(), "values"_a.noconvert(), "decimals"_a.noconvert(),
        "mark"_a, "The text with new numbers. A word stays as it is if its value is unchanged.");
}
