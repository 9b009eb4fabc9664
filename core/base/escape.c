#include "base/escape.h"

#include "base/memory.h"
#include "base/terminal.h"
#include "base/text.h"

#include <ctype.h>
#include <string.h>

/* Whether a mark that can be markup is none here, so that train_s, <0.001 and [-0.2, +0.1] stay as
 * easy to read as they are. A link needs something after its closing bracket. */
static bool is_harmless(const char *start, const char *at) {
    const unsigned char next = (unsigned char)at[1];
    switch (*at) {
    case '_':
        return at > start && isalnum((unsigned char)at[-1]) && isalnum(next);
    case '<':
        return isdigit(next);
    case '[':
        return isdigit(next) || next == '-' || next == '+';
    case ']':
        return !next;
    default:
        return false;
    }
}

char *escape_markdown(const char *string) {
    AUTO_FREE char *safe = terminal_safe(string);
    text escaped = {0};
    for (const char *at = safe; *at; at++) {
        if (*at == '<' && !is_harmless(safe, at)) {
            text_add(&escaped, "&lt;");
            continue;
        }
        if (strchr("\\`*_[]>|&~$#", *at) && !is_harmless(safe, at)) {
            text_add_char(&escaped, '\\');
        }
        text_add_char(&escaped, *at);
    }
    return text_take(&escaped);
}

/* pdfLaTeX stops at most of these unless they are spelled as mathematics. Returns what follows the
 * symbol at `at`, or NULL if there is none. */
static const char *add_latex_symbol(text *escaped, const char *at) {
    static const char *const symbols[][2] = {
        {"±", "\\pm"},         {"×", "\\times"},   {"≤", "\\le"},        {"≥", "\\ge"},
        {"≈", "\\approx"},     {"≠", "\\ne"},      {"−", "-"},           {"∞", "\\infty"},
        {"√", "\\surd"},       {"↑", "\\uparrow"}, {"↓", "\\downarrow"}, {"†", "\\dagger"},
        {"α", "\\alpha"},      {"β", "\\beta"},    {"γ", "\\gamma"},     {"δ", "\\delta"},
        {"ε", "\\varepsilon"}, {"ζ", "\\zeta"},    {"η", "\\eta"},       {"θ", "\\theta"},
        {"ι", "\\iota"},       {"κ", "\\kappa"},   {"λ", "\\lambda"},    {"μ", "\\mu"},
        {"ν", "\\nu"},         {"ξ", "\\xi"},      {"π", "\\pi"},        {"ρ", "\\rho"},
        {"σ", "\\sigma"},      {"τ", "\\tau"},     {"υ", "\\upsilon"},   {"φ", "\\varphi"},
        {"χ", "\\chi"},        {"ψ", "\\psi"},     {"ω", "\\omega"},     {"Γ", "\\Gamma"},
        {"Δ", "\\Delta"},      {"Θ", "\\Theta"},   {"Λ", "\\Lambda"},    {"Ξ", "\\Xi"},
        {"Π", "\\Pi"},         {"Σ", "\\Sigma"},   {"Φ", "\\Phi"},       {"Ψ", "\\Psi"},
        {"Ω", "\\Omega"},      {"₀", "_0"},        {"₁", "_1"},          {"₂", "_2"},
        {"₃", "_3"},           {"₄", "_4"},        {"₅", "_5"},          {"₆", "_6"},
        {"₇", "_7"},           {"₈", "_8"},        {"₉", "_9"},
    };
    for (size_t i = 0; i < COUNT_OF(symbols); i++) {
        const char *rest = string_after(at, symbols[i][0]);
        if (rest) {
            text_printf(escaped, "$%s$", symbols[i][1]);
            return rest;
        }
    }
    return NULL;
}

/* Adds the LaTeX for the character at `at`, and returns what follows it. */
static const char *add_latex(text *escaped, const char *at) {
    static const char *const spellings[][2] = {
        {"\\", "\\textbackslash{}"},
        {"~", "$\\sim$"},
        {"^", "\\textasciicircum{}"},
        {"<", "\\textless{}"},
        {">", "\\textgreater{}"},
        {"|", "\\textbar{}"},
        {"`", "\\textasciigrave{}"},
        /* At the start of a row these would be arguments of the line break before it. */
        {"[", "{[}"},
        {"]", "{]}"},
        {"*", "{*}"},
    };
    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        const char *rest = string_after(at, spellings[i][0]);
        if (rest) {
            text_add(escaped, spellings[i][1]);
            return rest;
        }
    }
    const char *after_symbol = (unsigned char)*at > '~' ? add_latex_symbol(escaped, at) : NULL;
    if (after_symbol) {
        return after_symbol;
    }
    if (strchr("&%$#_{}", *at)) {
        text_add_char(escaped, '\\');
    }
    text_add_char(escaped, *at);
    if (strchr("-',", *at) && at[1] == *at) {
        text_add(escaped, "{}"); /* or they would join into a dash or a quote */
    }
    return at + 1;
}

static bool starts_negative_number(const char *start, const char *at) {
    return *at == '-' && isdigit((unsigned char)at[1]) && (at == start || strchr(" [(", at[-1]));
}

char *escape_latex(const char *string) {
    AUTO_FREE char *safe = terminal_safe(string);
    text escaped = {0};
    for (const char *at = safe; *at;) {
        if (starts_negative_number(safe, at)) {
            text_add(&escaped, "$-$");
            at++;
        } else {
            at = add_latex(&escaped, at);
        }
    }
    return text_take(&escaped);
}

char *escape_html(const char *string) {
    AUTO_FREE char *safe = terminal_safe(string);
    text escaped = {0};
    for (const char *at = safe; *at; at++) {
        if (strchr("<>&\"'", *at)) {
            text_printf(&escaped, "&#%d;", *at);
        } else if (string_after(at, "\xef\xbf\xbe") || string_after(at, "\xef\xbf\xbf")) {
            text_add(&escaped, "\ufffd"); /* XML has no place for these two */
            at += 2;
        } else {
            text_add_char(&escaped, *at);
        }
    }
    return text_take(&escaped);
}
