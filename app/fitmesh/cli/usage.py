"""What `fit-mesh --help` prints."""

USAGE = """\
fit-mesh bends a source mesh onto a target mesh or scan, as rigidly as possible,
and writes your own file back with only the positions changed.

Fit
  fit-mesh source=template.obj target=scan.ply     one scan
  fit-mesh source=template.obj target=scans/       a folder, or 'scans/*.ply'
  fit-mesh source=auto target=scans/               from the most typical scan
  fit-mesh jobs=table.csv                          a table with keys as columns
  fit-mesh config=RUN output=DIR                   repeat an earlier run
  fit-mesh refine=RUN landmarks=pairs.csv          move only what these ask for
  fit-mesh -m source=S target=T rigidity.weight=0.5,1,2      a sweep

  Sources: OBJ, PLY, STL, OFF, GLB, glTF, VTK, VTP. Targets: these, FBX, USD,
  DAE, 3MF, VRML, a cloud in PLY, PCD, XYZ, PTS, TXT, CSV, NPY, LAS, LAZ or E57,
  or a label map in NRRD or NIfTI. They need not be aligned or share a unit.
  Run a batch or sweep again, and it does only what is missing or changed.

Then
  fit-mesh view RUN                look at a fit, or step through a batch
  fit-mesh apply RUN FILE [OUT] [rigid=true] [inverse=true]
                                   move clothes, landmarks or a finite-element
                                   mesh along, or back; for a batch too
  fit-mesh labels RUN FILE [OUT] [inverse=true]
                                   carry labels or values to the other side
  fit-mesh atlas BATCH [covariates=TABLE] [adjust=COLUMNS] [size=keep]
      [semilandmarks=1000] [rounds=5] [poor=keep]
                                   mean shape and shape space, and a test and
                                   a map for each column of the table
  fit-mesh project ATLAS RUN OUT   the scores of a new fit or batch, as a table
  fit-mesh sample ATLAS OUT [count=10] [seed=0]     random shapes of an atlas
  fit-mesh summary SWEEP           write the table and page of a batch or sweep
  fit-mesh pick SOURCE TARGET [CSV] [label=N]     click landmarks to mend a fit
  fit-mesh paint MESH FILE [label=N]     paint a region of a source or a scan
  fit-mesh convert LANDMARKS OUT [MESH] [label=N]     between landmark formats

Keys, all optional
  output=DIR                       default: fits/<source>-to-<target>
  label=2                          which label of a segmentation; or its name
  landmarks=pairs.csv              columns source_vertex,x,y,z
  source_landmarks=A target_landmarks=B     two lists from a picking tool;
                                   in a batch, B is a folder, paired by name
  source_landmarks=A               alone: place these on every scan. With
                                   folders for source and A, combine templates
  manual_landmarks=B               compare with these, without using them
  blendshapes=FOLDER               bring blendshapes along, like a glTF's rig
  model=FOLDER                     an atlas, example shapes or blendshapes as a
                                   prior. An atlas needs no source
  regions.fixed=FILE               vertex numbers, weights or groups; also
                                   .ignore, .stiff, and .target_ignore for scans
  rigidity.weight=2                stiffer; below 1 is softer
  align=none                       trust the inputs' frame and units
  mirror=true|false                always or never fit the mirror image; by
                                   default, only if it is clearly better
  symmetric=true                   keep the source's mirror symmetry
  colours=true                     bring the scan's colours onto the fit
  'bake=[colour,normal]'           maps in the source's UVs; also displacement
  visuals=none                     skip the pictures; or visuals=animation
  live=true                        watch the fit in a window as it runs
  strict=true                      exit with 3 if a fit is poor
  sequence=true                    track the targets as frames of a take, and
                                   write take.glb and take.pc2 at fps=30
  solver=newton|adam|lbfgs    device=auto|cpu|cuda    threads=auto|N
  experiment=rigidity_weight|neighbourhood|solver     ready sweeps
  hydra/launcher=joblib|slurm      many fits in parallel, or on a cluster

Flags
  -m, --multirun                   sweep over the keys that list several values
  --cfg job                        print every key with its value, and stop
  --resolve, --package, --info     as in any Hydra application
  --config-dir DIR                 also look for config groups in DIR
  --version, --help

Exit status: 0 written, 1 some jobs failed, 2 refused, 3 poor under strict=true.
Every key is explained in docs/reference.md."""
