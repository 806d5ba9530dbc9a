#include "tokens.hpp"

#include "duckdb/parser/parser.hpp"

namespace qod {

string Token::Name() const {
	if (!word.empty()) {
		return word;
	}
	if ((text[0] == '"' || text[0] == '\'') && std::count(text.begin(), text.end(), text[0]) == 2) {
		return text.substr(1, text.rfind(text[0]) - 1);
	}
	try {
		return Parser::ParseExpressionList("1 AS " + text)[0]->GetAlias();
	} catch (const ParserException &) {
		return "";
	}
}

vector<Token> TokensOf(const string &written) {
	string stripped;
	auto &sql = Parser::StripUnicodeSpaces(written, stripped) ? stripped : written;
	auto found = Parser::Tokenize(sql);
	vector<Token> tokens;
	for (idx_t i = 0; i < found.size(); i++) {
		auto start = found[i].start;
		auto text = sql.substr(start, i + 1 < found.size() ? found[i + 1].start - start : string::npos);
		auto is_quoted = text[0] == '"' || found[i].type == SimplifiedTokenType::SIMPLIFIED_TOKEN_STRING_CONSTANT;
		auto ends_word = [](char next) {
			return next > 0 && next != '_' && next != '$' && !StringUtil::CharacterIsAlphaNumeric(next);
		};
		auto end = std::max(text.begin() + 1, std::find_if(text.begin(), text.end(), ends_word));
		tokens.push_back({start, is_quoted ? "" : StringUtil::Lower(string(text.begin(), end)), text});
	}
	return tokens;
}

bool HasWholeName(const string &sql, const Words &name) {
	auto tokens = TokensOf(sql);
	auto is = [&](idx_t at, const string &word) { return StringUtil::CIEquals(tokens[at].Name(), word); };
	for (idx_t i = 2; i < tokens.size(); i++) {
		if ((i >= 4 && tokens[i - 3].word == "." && tokens[i - 1].word == "." && is(i, name[2]) && is(i - 2, name[1]) &&
		     is(i - 4, name[0])) ||
		    (tokens[i - 2].word == "query" && tokens[i - 1].word == "(" && tokens[i].word.empty() &&
		     HasWholeName(tokens[i].Name(), name))) {
			return true;
		}
	}
	return false;
}

} // namespace qod
