# Writes a Seurat object of 100,000 cells and 20,000 genes, with 1,000 non-zero counts in each cell.
#
#     Rscript benches/rds/atlas.R counts-only.rds normalised.rds
#
# The second file also has log-normalised data, as most saved objects do.
suppressMessages(library(SeuratObject))
set.seed(1)
cells <- 100000L
genes <- 20000L
each <- 1000L

band <- genes %/% each
rows <- rep.int((seq_len(each) - 1L) * band, cells) + as.integer(band * runif(cells * each)^3)
counts <- new("dgCMatrix", i = rows, p = (0:cells) * each, x = floor(1 + rexp(cells * each, 0.8)),
              Dim = c(genes, cells), Dimnames = list(paste0("gene", 1:genes), paste0("cell", 1:cells)))
object <- CreateSeuratObject(counts)
object$cell_type <- factor(sample(paste0("type", 1:20), cells, replace = TRUE))
paths <- commandArgs(trailingOnly = TRUE)
saveRDS(object, paths[1])

counts@x <- log1p(1e4 * counts@x / rep(Matrix::colSums(counts), each = each))
LayerData(object, "data") <- counts
saveRDS(object, paths[2])
