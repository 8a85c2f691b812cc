# Simulates small stand-ins for the inputs of docs/tutorial.md, in the working folder.
cellmosaic simulate --visium --spots 144 --genes 200 --types 5 --out stand-ins
cp -R stand-ins/slide1/outs outs
cp stand-ins/reference.h5ad brain.h5ad
awk 'BEGIN { print "barcode,layer" } { print $1 "," (NR <= 48 ? "WM" : NR <= 96 ? "Layer6" : "Layer5") }' \
    outs/filtered_feature_bc_matrix/barcodes.tsv >layers.csv
