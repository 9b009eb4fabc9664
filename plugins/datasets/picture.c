/* Both libraries report errors by a long jump, so all that must be freed lives in `decoder`. */
#include "picture.h"

#include <errno.h>
#include <setjmp.h>
#include <stdlib.h>
#include <string.h>

#include <jerror.h>
#include <jpeglib.h>
#include <libexif/exif-data.h>
#include <math.h>
#include <png.h>

/* A triangle filter that widens with the scale, so that shrinking does not alias: first down the
 * columns, into one row, and then along that. */

/* The source pixels, along one axis, that make up one of the target's. */
typedef struct window {
    int32_t first, end;
    double centre, radius;
} window;

static window window_of(int32_t index, int32_t target_size, int32_t source_size, double scale) {
    window self = {.centre = source_size / 2.0 + (index + 0.5 - target_size / 2.0) * scale,
                   .radius = fmax(scale, 1)};
    self.first = (int32_t)fmax(self.centre - self.radius + 0.5, 0);
    self.end = (int32_t)fmin(self.centre + self.radius + 0.5, source_size);
    return self;
}

static float weight_of(const window *self, int32_t index) {
    return (float)(1 - fabs(index + 0.5 - self->centre) / self->radius);
}

/* Grey is the luma of ITU-R BT.601. */
static void store(uint8_t *to, int32_t channels, const float *values, int32_t given) {
    if (channels < given) {
        to[0] = (uint8_t)lrintf(0.299F * values[0] + 0.587F * values[1] + 0.114F * values[2]);
        return;
    }
    for (int32_t channel = 0; channel < channels; channel++) {
        to[channel] = (uint8_t)lrintf(values[channel < given ? channel : 0]);
    }
}

/* Returns the sum of the weights. */
static float blend_rows(float *row, const picture *source, const window *rows) {
    const size_t length = (size_t)source->width * (size_t)source->channels;
    memset(row, 0, length * sizeof *row);
    float total = 0;
    for (int32_t y = rows->first; y < rows->end; y++) {
        const float weight = weight_of(rows, y);
        const uint8_t *from = source->pixels + (size_t)y * length;
        for (size_t i = 0; i < length; i++) {
            row[i] += weight * (float)from[i];
        }
        total += weight;
    }
    return total;
}

static void blend_columns(float values[3], const float *row, int32_t channels,
                          const window *columns, float row_weight) {
    float total = 0;
    for (int32_t x = columns->first; x < columns->end; x++) {
        const float weight = weight_of(columns, x);
        for (int32_t channel = 0; channel < channels; channel++) {
            values[channel] += weight * row[x * channels + channel];
        }
        total += weight;
    }
    for (int32_t channel = 0; channel < channels; channel++) {
        values[channel] /= total * row_weight;
    }
}

/* Crops, scales and converts between grey and RGB. False: out of memory. */
static bool resample(const picture *target, const picture *source) {
    const size_t length = (size_t)source->width * (size_t)source->channels;
    if (target->height == source->height && target->width == source->width &&
        target->channels == source->channels) {
        memcpy(target->pixels, source->pixels, (size_t)source->height * length);
        return true;
    }
    float *row = malloc(length * sizeof *row);
    if (!row) {
        return false;
    }
    const double scale =
        fmin((double)source->height / target->height, (double)source->width / target->width);
    uint8_t *to = target->pixels;
    for (int32_t y = 0; y < target->height; y++) {
        const window rows = window_of(y, target->height, source->height, scale);
        const float row_weight = blend_rows(row, source, &rows);
        for (int32_t x = 0; x < target->width; x++, to += target->channels) {
            const window columns = window_of(x, target->width, source->width, scale);
            float values[3] = {0};
            blend_columns(values, row, source->channels, &columns, row_weight);
            store(to, target->channels, values, source->channels);
        }
    }
    free(row);
    return true;
}

enum { MOST_PIXELS = 1U << 28U };

typedef struct decoder {
    FILE *file;
    const picture *target; /* NULL: read the header only */
    picture found;         /* with one channel more, while `extra` is there */
    enum { NO_EXTRA, ALPHA, BLACK_INK } extra;
    struct {
        bool transposed, flip_x, flip_y; /* from the upright picture's places to the file's */
    } turn;
    jmp_buf escape;
    char trouble[JMSG_LENGTH_MAX];
} decoder;

static _Noreturn void give_up(decoder *self, const char *trouble) {
    (void)snprintf(self->trouble, sizeof self->trouble, "%s", trouble);
    longjmp(self->escape, 1);
}

static void note_size(decoder *self, uint32_t height, uint32_t width, bool color) {
    if ((uint64_t)height * width > MOST_PIXELS) {
        give_up(self, "it has over 2^28 pixels");
    }
    self->found = (picture){(int32_t)height, (int32_t)width, color ? 3 : 1};
}

#define EXIF_START "Exif\0"

/* Bytes that do not begin with EXIF_START, or are damaged, leave the picture as it is. */
static void note_orientation(decoder *self, const uint8_t *bytes, unsigned count) {
    ExifData *exif = exif_data_new_from_data(bytes, count);
    const ExifEntry *entry =
        exif ? exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : NULL;
    if (entry && entry->format == EXIF_FORMAT_SHORT && entry->size >= sizeof(ExifShort)) {
        const ExifShort tag = exif_get_short(entry->data, exif_data_get_byte_order(exif));
        self->turn.transposed = tag >= 5 && tag <= 8;
        self->turn.flip_x = tag == 2 || tag == 3 || tag == 7 || tag == 8;
        self->turn.flip_y = tag == 3 || tag == 4 || tag == 6 || tag == 7;
    }
    exif_data_unref(exif);
}

/* The size of `shape` once it is turned, or before it was. */
static picture turned_shape(const decoder *self, const picture *shape) {
    const bool swap = self->turn.transposed;
    return (picture){swap ? shape->width : shape->height, swap ? shape->height : shape->width,
                     shape->channels, .turned = swap || self->turn.flip_x || self->turn.flip_y};
}

/* Returns the bytes of a row. */
static size_t allocate(decoder *self) {
    picture *found = &self->found;
    const size_t row = (size_t)found->width * (size_t)(found->channels + (self->extra != NO_EXTRA));
    found->pixels = calloc((size_t)found->height, row);
    if (!found->pixels) {
        give_up(self, "it does not fit in memory");
    }
    return row;
}

static void on_png_error(png_structp png, png_const_charp message) {
    decoder *self = png_get_error_ptr(png);
    give_up(self, feof(self->file) ? "it is truncated" : message);
}

static void on_png_warning(png_structp png, png_const_charp message) {
    (void)png, (void)message;
}

static void note_png_orientation(decoder *self, png_structp png, png_infop info) {
    png_uint_32 count = 0;
    png_bytep bytes = NULL;
    uint8_t marked[UINT16_MAX] = EXIF_START;
    if (png_get_eXIf_1(png, info, &count, &bytes) && count <= sizeof marked - sizeof EXIF_START) {
        memcpy(marked + sizeof EXIF_START, bytes, count);
        note_orientation(self, marked, count + sizeof EXIF_START);
    }
}

static bool decode_png(decoder *self, png_structp png, png_infop info) {
    if (setjmp(self->escape)) {
        return false;
    }
    png_init_io(png, self->file);
    png_read_info(png, info);
    note_png_orientation(self, png, info);
    note_size(self, png_get_image_height(png, info), png_get_image_width(png, info),
              (png_get_color_type(png, info) & (unsigned)PNG_COLOR_MASK_COLOR) != 0);
    if (!self->target) {
        return true;
    }
    png_set_expand(png);
    png_set_scale_16(png);
    const int passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);
    self->extra = png_get_channels(png, info) > self->found.channels ? ALPHA : NO_EXTRA;
    const size_t row = allocate(self);
    for (int pass = 0; pass < passes; pass++) {
        for (size_t y = 0; y < (size_t)self->found.height; y++) {
            png_read_row(png, self->found.pixels + y * row, NULL);
        }
    }
    return true;
}

static bool read_png(decoder *self) {
    png_structp png =
        png_create_read_struct(PNG_LIBPNG_VER_STRING, self, on_png_error, on_png_warning);
    png_infop info = png_create_info_struct(png);
    const bool good = info && decode_png(self, png, info);
    png_destroy_read_struct(&png, &info, NULL);
    return good;
}

static void on_jpeg_error(j_common_ptr jpeg) {
    char message[JMSG_LENGTH_MAX];
    jpeg->err->format_message(jpeg, message);
    give_up(jpeg->client_data, jpeg->err->msg_code == JWRN_JPEG_EOF ? "it is truncated" : message);
}

/* After these warnings the library would make pixels up. */
static void on_jpeg_message(j_common_ptr jpeg, int level) {
    const int code = jpeg->err->msg_code;
    if (level < 0 && (code == JWRN_JPEG_EOF || code == JWRN_HIT_MARKER ||
                      code == JWRN_HUFF_BAD_CODE || code == JWRN_MUST_RESYNC)) {
        on_jpeg_error(jpeg);
    }
}

/* The library shrinks a large photo almost for nothing. It stops at twice the target's size. */
static unsigned choose_divisor(const picture *found, const picture *target) {
    int32_t divisor = 1;
    while (divisor < 8 && found->height >= 4 * divisor * target->height &&
           found->width >= 4 * divisor * target->width) {
        divisor *= 2;
    }
    return (unsigned)divisor;
}

static bool decode_jpeg(decoder *self, struct jpeg_decompress_struct *jpeg) {
    if (setjmp(self->escape)) {
        return false;
    }
    jpeg_create_decompress(jpeg);
    jpeg_stdio_src(jpeg, self->file);
    jpeg_save_markers(jpeg, JPEG_APP0 + 1, UINT16_MAX);
    jpeg_read_header(jpeg, TRUE);
    for (jpeg_saved_marker_ptr marker = jpeg->marker_list; marker; marker = marker->next) {
        note_orientation(self, marker->data, marker->data_length);
    }
    const bool color = jpeg->out_color_space != JCS_GRAYSCALE;
    if (jpeg->out_color_space == JCS_UNKNOWN) {
        give_up(self, "its colours are neither grey, RGB nor CMYK");
    }
    note_size(self, jpeg->image_height, jpeg->image_width, color);
    if (!self->target) {
        return true;
    }
    const picture stored_target = turned_shape(self, self->target);
    jpeg->scale_num = 1;
    jpeg->scale_denom = choose_divisor(&self->found, &stored_target);
    jpeg_start_decompress(jpeg);
    note_size(self, jpeg->output_height, jpeg->output_width, color);
    self->extra = jpeg->out_color_space == JCS_CMYK ? BLACK_INK : NO_EXTRA;
    const size_t row = allocate(self);
    while (jpeg->output_scanline < jpeg->output_height) {
        JSAMPROW line = self->found.pixels + jpeg->output_scanline * row;
        jpeg_read_scanlines(jpeg, &line, 1);
    }
    return true;
}

static bool read_jpeg(decoder *self) {
    struct jpeg_error_mgr errors;
    struct jpeg_decompress_struct jpeg = {.err = jpeg_std_error(&errors), .client_data = self};
    errors.error_exit = on_jpeg_error;
    errors.emit_message = on_jpeg_message;
    const bool good = decode_jpeg(self, &jpeg);
    jpeg_destroy_decompress(&jpeg);
    return good;
}

static ablate_status decode(decoder *self, const char *path, ablate_error *error) {
    self->file = fopen(path, "rbe");
    if (!self->file) {
        (void)ablate_fail(error, ABLATE_BAD_INPUT, "%s: %s", path, strerror(errno));
        return ABLATE_BAD_INPUT;
    }
    const int first = ungetc(fgetc(self->file), self->file);
    const bool png = first == 0x89;
    const bool known = png || first == 0xff;
    const bool good = known && (png ? read_png(self) : read_jpeg(self));
    (void)fclose(self->file);
    if (good) {
        return ABLATE_OK;
    }
    if (known) {
        (void)ablate_fail(error, ABLATE_BAD_INPUT, "%s cannot be read as a %s: %s", path,
                          png ? "PNG" : "JPEG", self->trouble);
    } else {
        (void)ablate_fail(error, ABLATE_BAD_INPUT, "%s is %s", path,
                          first == EOF ? "empty" : "neither a PNG nor a JPEG");
    }
    return ABLATE_BAD_INPUT;
}

ablate_status picture_probe(picture *self, const char *path, ablate_error *error) {
    decoder reading = {0};
    const ablate_status status = decode(&reading, path, error);
    *self = turned_shape(&reading, &reading.found);
    return status;
}

/* JPEG stores CMYK inverted, so that it is RGB with an alpha over black. */
static void blend_extra(const picture *self, unsigned background) {
    const size_t channels = (size_t)self->channels;
    for (size_t i = 0; i < (size_t)self->height * (size_t)self->width; i++) {
        const uint8_t *from = self->pixels + i * (channels + 1);
        const unsigned alpha = from[channels];
        for (size_t channel = 0; channel < channels; channel++) {
            self->pixels[i * channels + channel] =
                (uint8_t)((from[channel] * alpha + background * (255 - alpha) + 127) / 255);
        }
    }
}

static bool turn_upright(decoder *self) {
    const picture *from = &self->found;
    picture upright = turned_shape(self, from);
    if (!upright.turned || !from->pixels) {
        return true;
    }
    const size_t channels = (size_t)from->channels;
    upright.pixels = calloc((size_t)from->height * (size_t)from->width, channels);
    uint8_t *to = upright.pixels;
    for (int32_t y = 0; y < upright.height && to; y++) {
        for (int32_t x = 0; x < upright.width; x++, to += channels) {
            int64_t row = self->turn.transposed ? x : y;
            int64_t column = self->turn.transposed ? y : x;
            row = self->turn.flip_y ? from->height - 1 - row : row;
            column = self->turn.flip_x ? from->width - 1 - column : column;
            memcpy(to, from->pixels + (size_t)(row * from->width + column) * channels, channels);
        }
    }
    free(from->pixels);
    self->found = upright;
    return upright.pixels != NULL;
}

ablate_status picture_read(const picture *target, const char *path, uint8_t background,
                           ablate_error *error) {
    decoder reading = {.target = target};
    ablate_status status = decode(&reading, path, error);
    if (status == ABLATE_OK && reading.found.pixels && reading.extra != NO_EXTRA) {
        blend_extra(&reading.found, reading.extra == ALPHA ? background : 0);
    }
    if (status == ABLATE_OK &&
        !(turn_upright(&reading) && reading.found.pixels && resample(target, &reading.found))) {
        status = ablate_fail(error, ABLATE_BAD_INPUT, "%s does not fit in memory", path);
    }
    free(reading.found.pixels);
    return status;
}
