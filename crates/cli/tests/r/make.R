# Writes the R objects of this folder, and the tables that say what they hold. Run it here twice:
# with Seurat 4 and SingleCellExperiment, and with Seurat 5.
suppressMessages({library(Seurat); library(Matrix)})

genes <- paste0("G", 1:12)
cells <- paste0("cell", 1:18, "-1")
types <- factor(rep(c("T", "Müller glia", "B"), 6), levels = c("T", "Müller glia", "B"))
counts <- outer(1:12, 1:18, function(g, c) (g * c + g %/% 2) %% 4 + 9 * (g %% 3 == c %% 3))
dimnames(counts) <- list(genes, cells)
sparse <- as(counts, "CsparseMatrix")
meta <- data.frame(cell_type = types, donor = rep(c("01", "1"), 9), sorted = 1:18 %% 4 == 0, row.names = cells)
places <- data.frame(x = 100 + 10 * (0:17 %% 3), y = 500 + 7 * (0:17 %/% 3), row.names = cells)
write.csv(t(counts), "counts.csv")
write.csv(cbind(meta, places), "cells.csv")

# An image as Seurat reads it from Space Ranger's files, whose rows are in another order.
image_of <- function(spots, ...) {
  folder <- tempfile()
  dir.create(folder)
  png::writePNG(array(0.5, c(2, 2, 3)), file.path(folder, "tissue_lowres_image.png"))
  scales <- '{"spot_diameter_fullres":5,"tissue_hires_scalef":1,"fiducial_diameter_fullres":8,"tissue_lowres_scalef":1}'
  writeLines(scales, file.path(folder, "scalefactors_json.json"))
  rows <- data.frame(rev(spots), 1, 0, 0, places[rev(spots), "y"], places[rev(spots), "x"])
  write.table(rows, file.path(folder, "tissue_positions_list.csv"), sep = ",", row.names = FALSE, col.names = FALSE)
  Read10X_Image(folder, ...)
}
slide <- function(...) {
  object <- CreateSeuratObject(sparse, assay = "Spatial", meta.data = meta)
  object[["slice1"]] <- `DefaultAssay<-`(image_of(cells, ...), value = "Spatial")
  NormalizeData(object, verbose = FALSE)
}

if (packageVersion("Seurat") < "5") {
  object <- ScaleData(slide(), verbose = FALSE)
  object[["ADT"]] <- CreateAssayObject(sparse[1:3, ] * 2)
  DefaultAssay(object) <- "ADT"
  Idents(object) <- "cell_type"
  # Code of every kind, which must be passed over and never run.
  trap <- new.env()
  delayedAssign("promise", stop("evaluated"), assign.env = trap)
  compiled <- compiler::cmpfun(function(x, ...) for (i in x) if (i) stop(function(y = 1) y + i))
  object@misc <- list(trap, compiled, y ~ x, sum, as.raw(1), 1i, new("externalptr"), asNamespace("stats"), trap)
  object$donor <- iconv(object$donor, "UTF-8", "latin1")
  levels(object@meta.data$cell_type) <- iconv(levels(types), "UTF-8", "latin1")
  saveRDS(object, "seurat4.rds")
  saveRDS(slide(), "seurat4-version2.rds", version = 2, compress = "bzip2")
  saveRDS(CreateSeuratObject(CreateAssayObject(data = log1p(sparse / 3)), meta.data = meta), "no-counts.rds")

  suppressMessages(library(SingleCellExperiment))
  experiment <- SingleCellExperiment(list(logcounts = log1p(sparse / 3), counts = sparse), colData = meta)
  reducedDim(experiment, "spatial") <- unname(as.matrix(places))
  saveRDS(experiment, "sce.rds", compress = "xz")
  # The matrix keeps its old names when the object's change.
  dense <- SummarizedExperiment(list(`storage.mode<-`(`rownames<-`(counts, 12:1), "integer")), colData = cbind(meta, places))
  rownames(dense) <- genes
  saveRDS(dense, "se-dense.rds", compress = FALSE)
  for (form in c("RsparseMatrix", "TsparseMatrix")) {
    other <- SingleCellExperiment(list(X = as(sparse, form)), colData = cbind(meta, places))
    saveRDS(other, paste0("sce-", tolower(substr(form, 1, 1)), ".rds"))
  }
  saveRDS(SingleCellExperiment(list(counts = DelayedArray::DelayedArray(sparse))), "delayed.rds")

  # These classes are declared here with the slots that their packages give them.
  setClass("SpatialExperiment", contains = "SingleCellExperiment")
  spatial <- as(SingleCellExperiment(list(counts = sparse), colData = meta), "SpatialExperiment")
  int_colData(spatial)$spatialCoords <- cbind(pxl_row_in_fullres = places$y, pxl_col_in_fullres = places$x)
  saveRDS(spatial, "spe.rds")
  setClass("Reference", slots = c(cell_types = "factor", counts = "dgCMatrix", nUMI = "numeric"))
  saveRDS(new("Reference", cell_types = rev(setNames(types, cells)), counts = sparse, nUMI = colSums(counts)), "spacexr.rds")

  saveRDS(sparse, "matrix.rds")
  save(experiment, file = "workspace.rda")
} else {
  object <- ScaleData(slide(), verbose = FALSE)
  object$cluster <- as.character(rep(1:3, 6))
  object$number <- 1:18
  saveRDS(object, "seurat5.rds")

  # Before Seurat marked the orientation, it took the row of the pixel as x.
  early <- slide()
  early@images$slice1@boundaries$centroids@coords[] <- early@images$slice1@boundaries$centroids@coords[, 2:1]
  attr(early@images$slice1, "coords_x_orientation") <- NULL
  saveRDS(early, "seurat5-early.rds")

  divided <- slide(image.type = "VisiumV1")
  divided[["Spatial"]] <- split(divided[["Spatial"]], f = divided$donor)
  saveRDS(divided, "seurat5-split.rds")

  # Two slides, of which the second lacks a gene and has the others in another order.
  parts <- list(list(1:9, 1:12, "left"), list(10:18, 12:2, "right"))
  parts <- lapply(parts, function(part) {
    one <- CreateSeuratObject(sparse[part[[2]], part[[1]]], assay = "Spatial", meta.data = meta[part[[1]], ])
    one[[part[[3]]]] <- image_of(cells[part[[1]]], slice = part[[3]])
    one
  })
  saveRDS(merge(parts[[1]], parts[[2]]), "seurat5-merged.rds")
}
