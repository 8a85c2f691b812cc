//! Which rows and columns of a table are data.

use cellmosaic_core::nalgebra::DMatrix;
use cellmosaic_core::rand::RngExt;
use cellmosaic_core::{Counts, Groups, Names, Reference, Run, Scale, Table};
use cellmosaic_io::*;

use crate::{Scratch, first_position, message, read, warnings};

#[test]
fn totals_summaries_and_row_numbers_are_not_counts() {
    for text in [
        "gene,a,b\nCD3E,3,1\nLYZ,4,9\nSum,7,10\n",
        "gene,a,b,Sum\nCD3E,3,1,4\nLYZ,4,9,13\n",
        "gene,a,b\nCD3E,3,1\nLYZ,4,9\n__no_feature,900,50\n__ambiguous,3,3\n",
        "gene,a,b\nN_unmapped,900,50\nN_noFeature,3,3\nCD3E,3,1\nLYZ,4,9\n",
        "gene,EntrezID,a,b\nCD3E,916,3,1\nLYZ,4069,4,9\n",
        "X,barcode,CD3E,LYZ\n7,a,3,4\n2,b,1,9\n",
        "Unnamed: 0,barcode,nCount_RNA,CD3E,LYZ\n0,a,7,3,4\n1,b,10,1,9\n",
    ] {
        let spots = read(Scratch::new().file("t.csv", text)).spots;
        assert_eq!(spots.counts().to_dense().as_slice(), [3.0, 1.0, 4.0, 9.0], "{text}");
    }
    for (text, cause) in [
        ("gene,a,b\nCD3E,3,1\nLYZ,4,9\nA2M,1,1\nAll,8,11\n", "the last row, \"All\": it is the sum"),
        ("gene,a,b,c,Gesamt\nCD3E,3,1,1,5\nLYZ,4,9,0,13\n", "the last column, \"Gesamt\": it is the sum"),
        ("CD3E,7,0,4\nLYZ,1,2,3\n", "not headings"),
    ] {
        assert!(message(read_spots(Scratch::new().file("t.csv", text))).contains(cause), "{text}");
    }
}

#[test]
fn only_coordinates_become_positions() {
    for text in [
        "X,barcode,x,y\n1,a,5,6\n2,b,7,8\n",
        "X.1,barcode,X,Y\n1,a,5,6\n2,b,7,8\n",
        "barcode,px,py,nUMI\na,5,6,900\nb,7,8,20\n",
        "barcode,area,Ypos,Xpos\na,900,6,5\nb,20,8,7\n",
        "cell,x_FOV_px,y_FOV_px,x_slide_mm,y_slide_mm\na,1,1,5,6\nb,2,2,7,8\n",
    ] {
        let positions = read_positions(Scratch::new().file("p.csv", text)).unwrap();
        assert_eq!(positions.coordinates().as_slice(), [5.0, 7.0, 6.0, 8.0], "{text}");
    }
    for text in
        ["barcode,u,v,w\na,5,6,900\n", "barcode,nUMI,nGene\na,5,6\n", "barcode,min_x,min_y,max_x,max_y\na,1,2,3,4\n"]
    {
        assert!(message(read_positions(Scratch::new().file("p.csv", text))).contains("x and y"), "{text}");
    }
    assert_eq!(first_position(&read(Scratch::new().file("st.tsv", "Genes\t2x3.5\tX4x9\nLYZ\t1\t2\n"))), [2.0, 3.5]);
}

#[test]
fn imaging_platforms_are_joined_by_their_other_keys() {
    let scratch = Scratch::new();
    scratch.file("m/cell_by_gene.csv", "X,CD3E\n2317032900000100001,4\n2317032900000100002,5\n");
    scratch
        .file("m/cell_metadata.csv", "X,fov,center_x,center_y\n2317032900000100002,1,7,8\n2317032900000100001,1,5,6\n");
    assert_eq!(first_position(&read(scratch.path("m"))), [5.0, 6.0]);

    scratch.file("c/s_exprMat_file.csv", "fov,cell_ID,CD3E\n1,2,4\n2,1,5\n");
    scratch.file("c/s_metadata_file.csv", "fov,cell_ID,x_slide_mm,y_slide_mm\n2,1,7,8\n1,2,5,6\n");
    let annotations = Some(scratch.file("types.csv", "cell,cell_type\nc_1_2_1,B\nc_1_1_2,T\n"));
    let data = crate::read_with(scratch.path("c"), &OpenOptions { annotations, ..OpenOptions::default() }).unwrap();
    assert_eq!((first_position(&data), data.annotations.groups("cell_type").unwrap().label(0)), (vec![5.0, 6.0], "T"));
}

#[test]
fn signatures_have_only_types_as_columns() {
    for (text, types) in [
        ("gene,entrez_id,Myeloid,T\nLYZ,4069,9,0\nCD3E,916,0,4\n", ["Myeloid", "T"]),
        ("X,gene,Length,B,T\n1,LYZ,1490,9,0\n2,CD3E,1361,0,4\n", ["B", "T"]),
        ("gene,1.1,1.2\nLYZ,9,0\nCD3E,0,4\n", ["1.1", "1.2"]),
    ] {
        let signatures = read_signatures(Scratch::new().file("s.csv", text)).unwrap();
        assert_eq!((signatures.types(), signatures.values().as_slice()), (&types.into(), &[9.0, 0.0, 0.0, 4.0][..]));
    }
    for (text, cause) in [
        (",p_val,avg_log2FC,pct.1,cluster,gene\nLYZ,0,2.5,0.9,1,LYZ\nCD3E,0,3,0.8,2,CD3E\n", "results of a test"),
        ("gene,cell_type,mean\nLYZ,M,9\nLYZ,T,0\nCD3E,M,0\nCD3E,T,4\n", "long table"),
        ("gene,cell_type,weight\nLYZ,M,9\nCD14,M,3\nCD3E,T,4\n", "long table"),
        ("gene,M,T\nLYZ,1,0\nCD3E,0,1\n", "only 0 and 1"),
    ] {
        assert!(message(read_signatures(Scratch::new().file("s.csv", text))).contains(cause), "{text}");
    }
}

/// Rows of different sizes, with genes of very different levels.
fn skewed(rows: usize, genes: usize) -> DMatrix<f64> {
    let mut random = Run::seeded(2).stream("skewed", 0);
    DMatrix::from_fn(rows, genes, |row, _| (1.0 + (row % 3) as f64) * random.random::<f64>().ln().powi(4) / 20.0)
}

fn rows_scaled_to(mut values: DMatrix<f64>, total: f64) -> DMatrix<f64> {
    values.row_iter_mut().for_each(|mut row| row *= total / row.sum());
    values
}

#[test]
fn logarithms_are_refused_as_signatures() {
    let (scratch, means) = (Scratch::new(), skewed(6, 300));
    let read = |values: DMatrix<f64>| {
        let table = Table::new(values.transpose(), Names::numbered("g", 300), Names::numbered("type", 6)).unwrap();
        write_table(scratch.path("s.csv"), "gene", &table).unwrap();
        read_signatures(scratch.path("s.csv"))
    };
    assert!(message(read(rows_scaled_to(means.clone(), 1e6).map(|value| (value + 1.0).log2()))).contains("log-scaled"));
    assert!(message(read(rows_scaled_to(means.clone(), 1e4).map(f64::ln_1p))).contains("log-scaled"));
    assert_eq!(read(rows_scaled_to(means.clone(), 1.0)).unwrap().scale(), Scale::Relative);
    assert_eq!(read(means / 100.0).unwrap().scale(), Scale::CountsPerCell);
}

#[test]
fn scaled_cells_give_relative_signatures() {
    let (scratch, cells) = (Scratch::new(), skewed(90, 200).map(f64::floor));
    let per_10_000 = rows_scaled_to(cells.clone(), 1e4);
    for (values, scale) in [
        (cells.clone(), Scale::CountsPerCell),
        (&cells / 2.0, Scale::CountsPerCell),
        (per_10_000.columns(0, 120).into_owned(), Scale::Relative),
        (per_10_000, Scale::Relative),
        (rows_scaled_to(cells, 1e6).map(f64::round), Scale::Relative),
    ] {
        let counts = Counts::from_dense(&values, Names::numbered("c", 90), Names::numbered("g", values.ncols()));
        let reference = Reference::new(counts.unwrap(), Groups::from_labels(["a", "b", "c"].iter().cycle().take(90)));
        write_reference(scratch.path("cells.h5ad"), &reference.unwrap()).unwrap();
        let signatures = read_reference(scratch.path("cells.h5ad")).unwrap().signatures().clone();
        assert_eq!(signatures.scale(), scale);
        assert_eq!(warnings(signatures.notes()).contains("scaled to one total"), scale == Scale::Relative);
    }
}
