# Times one bnlearn call on the table `x`. Arguments: a folder with rows.csv, states.txt and ours.csv; the call; and an
# expression to print, in which `found` is the call's result and `ours` is sepset's graph.
suppressMessages(library(bnlearn))
options(warn = -1)
arguments <- commandArgs(TRUE)
setwd(arguments[1])
x <- read.csv("rows.csv", colClasses = "numeric", check.names = FALSE)
states <- scan("states.txt", quiet = TRUE)
for (column in which(states > 0)) x[[column]] <- factor(x[[column]], seq_len(states[column]) - 1)
ours <- empty.graph(names(x))
arcs(ours) <- as.matrix(read.csv("ours.csv", colClasses = "character"))
times <- c()
while (length(times) < 5 && sum(times) < 1) {
  gc()
  start <- Sys.time()
  found <- eval(str2lang(arguments[2]))
  times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
}
write.csv(if (inherits(found, "bn")) arcs(found) else arcs(ours), "theirs.csv", row.names = FALSE)
cat(format(c(median(times), eval(str2lang(arguments[3]))), digits = 15))
