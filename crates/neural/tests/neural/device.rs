use cellmosaic_core::{DynMethod, Processor, Run, Sources};
use cellmosaic_eval::{Simulator, SyntheticCells};
use cellmosaic_neural::{DestVi, Dstg, GatC2l, GnnDeconvolver, LocNet, MlpC2l, Scaden, SgcC2l, Tangram};

/// Every method, with settings that make it take only a few steps.
fn brief_methods(device: Processor) -> Vec<Box<dyn DynMethod>> {
    let mut model = MlpC2l::default().model;
    model.schedule.max_steps = 5;
    let mut scaden = Scaden { mixtures: 40, width: 16, device, ..Default::default() };
    scaden.training.epochs = 2;
    let destvi = DestVi { reference_steps: 4, spatial_steps: 4, refining_steps: 2, ..Default::default() };
    let deconvolver = GnnDeconvolver { rates: vec![0.01], weight_decays: vec![0.001], ..Default::default() };
    vec![
        Box::new(MlpC2l { width: 8, model: model.clone(), device, ..Default::default() }),
        Box::new(SgcC2l { width: 8, model: model.clone(), device, ..Default::default() }),
        Box::new(GatC2l { width: 8, model, device, ..Default::default() }),
        Box::new(GnnDeconvolver { epochs: 4, mixtures: 40, width: 8, device, ..deconvolver }),
        Box::new(Dstg { epochs: 4, mixtures: 40, components: 4, device, ..Default::default() }),
        Box::new(scaden),
        Box::new(LocNet { max_steps: 10, device, ..Default::default() }),
        Box::new(DestVi { hidden: 8, device, ..destvi }),
        Box::new(Tangram { steps: 10, device, ..Default::default() }),
    ]
}

#[test]
fn asking_for_a_gpu_gives_the_result_of_the_cpu_and_one_more_note() {
    let run = Run::default();
    let cells = SyntheticCells { genes: 40, types: 3, cells_per_type: 20, ..Default::default() };
    let tissue = Simulator { spots: 36, ..Default::default() }.simulate(&cells.reference(&run).unwrap(), &run).unwrap();
    let sources = Sources::from(tissue.reference.as_ref().unwrap());
    for (on_cpu, on_gpu) in brief_methods(Processor::Cpu).into_iter().zip(brief_methods(Processor::Gpu)) {
        let name = on_cpu.name();
        let [expected, found] = [on_cpu, on_gpu].map(|method| method.fit_dyn(&tissue.spots, &sources, &run).unwrap());
        assert_eq!(found.proportions(), expected.proportions(), "{name}");
        let added = Vec::from_iter(found.notes.iter().filter(|note| !expected.notes.contains(note)));
        assert!(matches!(added[..], [note] if note.message.contains("ran on the CPU")), "{name}: {added:?}");
    }
}
