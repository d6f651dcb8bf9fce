# Writes the R files that the tests read. Run it in this directory; it needs haven, data.table and bit64.
types <- tibble::tibble(
  arm = factor(c("placebo", "drug", NA, "drug"), c("placebo", "drug", "unused")),
  grade = factor(c("low", NA, "high", ""), c("low", "", "high", NA), exclude = NULL, ordered = TRUE),
  count = c(1L, NA, 3L, 4L),
  descending = 4:1,
  value = c(0.5, NA, NaN, -2),
  flag = c(TRUE, NA, FALSE, TRUE),
  text = c("Z\u00fcrich", NA, "", iconv("caf\u00e9", "UTF-8", "latin1")),
  deferred = as.character(c(1L, NA, 3L, 4L)),
  day = as.Date(c("2024-01-31", NA, "1960-02-29", "1970-01-01")),
  time = as.POSIXct(c("2024-01-31 12:30:00", NA, NA, NA), tz = "Europe/Berlin"),
  died = haven::labelled(c(0, 1, haven::tagged_na("a"), 1), c(survived = 0, died = 1, lost = haven::tagged_na("a"))),
  answer = haven::labelled_spss(c(1, 8, 99, 2), c(yes = 1), na_values = 99, na_range = c(7, 9)),
  scaled = scale(c(1, 2, 3, NA)),
  nested = list(1, 2:3, "a", NULL),
  matrix = matrix(1:8, 4)
)
saveRDS(types, "types.rds")

people <- data.table::data.table(
  id = bit64::as.integer64(c("4611686018427387905", NA)), day = data.table::as.IDate("2024-01-31"), x = 1:2, x = 3:4
)
visits <- data.frame(a = c("caf\xe9", "b"), b = c(1.5, 2.5), row.names = c("first", "second"))
model <- lm(dist ~ speed, head(cars, 4))
square <- function(x) x^2
save(square, people, model, visits, file = "workspace.rda", compress = "xz", version = 2)
save(square, model, file = "no_frame.rda", compress = "bzip2")
