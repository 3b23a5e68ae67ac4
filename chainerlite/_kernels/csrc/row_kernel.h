/* Makes a kernel whose rows do not depend on one another, with its function for Python. */

typedef struct {
    int64_t cost; /* of a row, in elements of one pass over memory */
    int refused;
    int64_t count;
} Rows;

static inline void count_rows(Rows *rows, int64_t length, int64_t width) {
    const int64_t count = quotient(length, width);
    rows->refused |= !count || (rows->count && rows->count != count);
    rows->count = count;
}

/* Chooses a macro by whether an entry of a list has a width. */
#define BY_WIDTH(Type, name, width, chosen, ...) chosen
#define COUNT_ROWS(...) BY_WIDTH(__VA_ARGS__, COUNT_ARRAY, COUNT_NOTHING, )(__VA_ARGS__)
#define COUNT_ARRAY(Type, name, width) if (name.data) count_rows(&rows, name.length, width);
#define COUNT_NOTHING(Type, name)
#define PASS(...) BY_WIDTH(__VA_ARGS__, PASS_ROWS, PASS_WHOLE, )(__VA_ARGS__)
#define PASS_ROWS(Type, name, width) , name.data ? name.data + first * (width) : NULL
#define PASS_WHOLE(Type, name) , name
#define PARAMETER(...) BY_WIDTH(__VA_ARGS__, ROWS_PARAMETER, WHOLE_PARAMETER, )(__VA_ARGS__)
#define ROWS_PARAMETER(Type, name, width) , Type##Pointer name
#define WHOLE_PARAMETER(Type, name) , Type name
#define LOCAL(Type, name, ...) __attribute__((unused)) const Type name = args->name;

/* Starts the definition of a kernel. Its parameters are `row_count` and the names in the list.
 *
 * An array's entry has a third item, which is the width of its rows. The arrays are checked to
 * have one number of rows, and the same widths cut them into pieces for the threads. The kernel
 * gets a pointer to its piece of each. An entry without a width is passed whole.
 *
 * Last come fields of `Rows`: the `.cost`, and in `.refused` any further check. They and the widths
 * may use the names in the list. Multiply two counts with `times`, which cannot overflow. */
#define ROW_KERNEL(name, row_count, LIST, ...)                               \
    FUNCTION(name, name##_arguments, LIST)                                   \
    KERNEL void name(int64_t row_count LIST(PARAMETER));                     \
    static void name##_part(void *job, int64_t first, int64_t count) {       \
        const name##_arguments *args = job;                                  \
        LIST(LOCAL)                                                          \
        name(count LIST(PASS));                                              \
    }                                                                        \
    static Outcome run_##name(name##_arguments job) {                        \
        const name##_arguments *args = &job;                                 \
        LIST(LOCAL)                                                          \
        Rows rows = {__VA_ARGS__};                                           \
        LIST(COUNT_ROWS)                                                     \
        if (rows.refused) return BAD_SIZES;                                  \
        parallel(rows.count, covering(GRAIN, rows.cost), name##_part, &job); \
        return DONE;                                                         \
    }                                                                        \
    KERNEL void name(int64_t row_count LIST(PARAMETER))
