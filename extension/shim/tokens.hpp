// SQL as its author wrote it, before DuckDB's parser has moved or dropped anything.
#pragma once

#include "gates.hpp"

namespace qod {

struct Token {
	idx_t start;
	// In lower case, unless it is in quotes.
	string word;
	// Up to the next token.
	string text;

	// A string can be a name too, in any of its forms.
	string Name() const;
};

vector<Token> TokensOf(const string &sql);
// Whether SQL, or a literal that it gives to `query`, has a name of three parts. Comments and other strings do not
// count.
bool HasWholeName(const string &sql, const Words &name);

} // namespace qod
