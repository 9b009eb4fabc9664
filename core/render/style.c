#include "render/style.h"

#include "render/svg.h"

static const char rules[] =
    "*{box-sizing:border-box}\n"
    "body{margin:0 auto;max-width:1000px;padding:40px 20px 64px;background:var(--page);"
    "color:var(--text);font:15px/1.5 system-ui,-apple-system,'Segoe UI',Helvetica,sans-serif}\n"
    "h1{margin:0;font-size:32px;letter-spacing:-.02em;line-height:1.2}\n"
    "h2{margin:44px 0 14px;font-size:20px;letter-spacing:-.01em}\n"
    "h3{margin:0 0 10px;font-size:15px}\n"
    "h1,h3,p{overflow-wrap:anywhere}\n"
    "a{color:var(--link);text-decoration:none}a:hover{text-decoration:underline}\n"
    "header p{margin:6px 0;color:var(--muted)}\n"
    "nav{display:flex;flex-wrap:wrap;gap:4px 20px;margin-top:20px}\n"
    ".tiles{display:flex;flex-wrap:wrap;gap:12px;margin:22px 0 0}\n"
    ".tiles div{flex:1 1 auto;min-width:0;padding:12px 16px}\n"
    ".tiles .wide{flex:2 1 auto}\n"
    ".tiles dt{color:var(--muted);font-size:13px;overflow-wrap:anywhere}\n"
    ".tiles dd{margin:0;font-size:24px;font-weight:600}\n"
    ".tiles div,.card{background:var(--paper);border:1px solid var(--grid);border-radius:10px}\n"
    ".card{margin:0 0 16px;padding:18px 20px}\n"
    ".save{float:right;margin-left:16px;font-size:13px}\n"
    ".scroll{clear:both;max-height:740px;overflow:auto}\n"
    "svg{display:block;width:100%;min-width:620px;height:auto}\n"
    ".note,figcaption{margin:8px 0 0;color:var(--muted);font-size:13px}\n"
    ".note+.note{margin-top:2px}\n"
    "table{width:100%;border-collapse:collapse;font-size:13.5px;"
    "font-variant-numeric:tabular-nums}\n"
    "th,td{padding:5px 8px;text-align:left;vertical-align:top}\n"
    "th{position:sticky;top:0;background:var(--paper);box-shadow:0 1px var(--grid);"
    "color:var(--muted);font-weight:500;white-space:nowrap}\n"
    "tr:nth-child(even){background:var(--stripe)}\n"
    "td:first-child,#tables td{white-space:nowrap}\n"
    "#tables td:first-child{white-space:normal;min-width:16em}\n"
    "#tables td:last-child{white-space:normal}\n"
    "#bill table{font-size:12.5px}#bill th,#bill td{padding:5px 6px}\n"
    "#bill h3::first-letter{text-transform:uppercase}\n"
    ".n{text-align:right;white-space:nowrap}\n"
    ".scroll::-webkit-scrollbar{width:10px;height:10px}\n"
    ".scroll::-webkit-scrollbar-thumb{border-radius:5px;background:var(--grid)}\n"
    "summary{margin-bottom:14px;color:var(--link);cursor:pointer}\n"
    "@media print{body{padding:0;background:none}nav,.save{display:none}h2{break-after:avoid}"
    ".scroll{max-height:none;overflow:visible}svg{min-width:0}.card{break-inside:avoid}}\n";

static void print_colours(FILE *out, const char *scheme, const char *(*colour)(ink),
                          const char *page) {
    (void)fprintf(out,
                  ":root{color-scheme:%s;--page:%s;--paper:%s;--stripe:%s;--grid:%s;--muted:%s;"
                  "--text:%s;--link:%s}\n",
                  scheme, page, colour(INK_PAPER), colour(INK_STRIPE), colour(INK_GRID),
                  colour(INK_MUTED), colour(INK_TEXT), colour(INK_SERIES));
}

void style_print(FILE *out) {
    print_colours(out, "light", ink_light, "#f8f9fb");
    (void)fputs(rules, out);
    (void)fputs("@media screen and (prefers-color-scheme:dark){\n", out);
    print_colours(out, "dark", ink_dark, "#0f1217");
    for (int i = 0; i < INK_COUNT; i++) {
        const char *light = ink_light((ink)i);
        const char *dark = ink_dark((ink)i);
        (void)fprintf(out, "[fill='%s']{fill:%s}[stroke='%s']{stroke:%s}\n", light, dark, light,
                      dark);
    }
    (void)fputs("}\n", out);
}
